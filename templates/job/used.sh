# Seeing that the programs, libraries and scripts of a step are still those that scalerun saw before it submitted.
# The batch's file used.LIST sets sr_used to their paths, sr_used_sums to their digests, and sr_seen_at to that time.
sr_used=() sr_used_sums=() sr_seen_at=0 sr_used_list=''

# Looks at the files of the list in sr_list. It starts no process while none is newer than the job's last full check.
sr_is_code_unchanged() {
    local sr_checked=$sr_batch/used.$sr_list.checked.$sr_task
    # shellcheck disable=SC1090
    [[ $sr_used_list == "$sr_list" ]] || { . "$sr_batch/used.$sr_list"; sr_used_list=$sr_list; }
    for sr_changed in "${sr_used[@]}"; do
        [[ ! $sr_changed -nt $sr_checked ]] || { sr_compare_code "$sr_checked"; return; }
    done
}

# A node may have another build under the same path as the login node, so only a file that has changed since
# scalerun's look is read. One that changed before a needed step ended may be that step's product.
sr_compare_code() {
    local sr_index sr_need sr_newer=(-newerct "@$((sr_seen_at - 1))") sr_recent
    [[ $sr_needs == - ]] || for sr_need in ${sr_needs//,/ }; do sr_newer+=(-cnewer "$sr_root/$sr_need.built"); done
    : >|"$1.$BASHPID"
    sr_recent=$'\n'$(find -L "${sr_used[@]}" -maxdepth 0 "${sr_newer[@]}" 2>/dev/null || :)$'\n'
    for sr_index in "${!sr_used[@]}"; do
        sr_changed=${sr_used[sr_index]}
        [[ $sr_recent == *$'\n'"$sr_changed"$'\n'* ]] || continue
        { sr_digest "$sr_changed" && [[ $sr_sum == "${sr_used_sums[sr_index]}" ]]; } || { rm -f -- "$1" "$1.$BASHPID"; return 1; }
    done
    mv -f -- "$1.$BASHPID" "$1" || :
}
