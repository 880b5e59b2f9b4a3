# Seeing that each run finds its build and the prepared folders that it names as they were made.
# While a run goes on, a file in FOLDER.in-use holds the listing that it found there.

# Those folders, which the run's text sets.
sr_prepared=()

# Python's caches follow from its sources, and every run would have to write them anew.
# scalerun may move the step's own logs in at any moment.
sr_list_folder() {
    (cd -- "$1" && sr_list_tree '%s/%T@ %p' . \( -name __pycache__ -o -path ./stdout -o -path ./stderr \) -prune -o)
}

# Taking a folder's mark away has it made again, for the runs that are still to come.
sr_withdraw() {
    rm -f -- "$1.built"
}

# sr_enter_prepared FOLDER...
sr_enter_prepared() {
    local sr_need sr_other sr_listing
    [[ ${sr_lane_name-} ]] || return 0
    for sr_need; do
        sr_listing=$(sr_list_folder "$sr_need") || sr_fault "$sr_need could not be listed"
        for sr_other in "$sr_need".in-use/*; do
            [[ -s $sr_other && $(<"$sr_other") != "$sr_listing" ]] || continue
            sr_withdraw "$sr_need"
            sr_fault "another run has written into $sr_need; give each run a copy in before, as with cp -r"
        done
        [[ -d $sr_need.in-use ]] || mkdir -p -- "$sr_need.in-use"
        printf '%s\n' "$sr_listing" >|"$sr_need.in-use/$sr_token.$sr_lane_name" || sr_fault "$sr_need could not be listed"
    done
}

# sr_restore_prepared PLACE FOLDER...: moves what the run added to each folder into PLACE. A folder in which it changed
# or removed a file is made again, and so is one that another run is using; this then fails.
sr_restore_prepared() {
    local sr_need sr_mine sr_other sr_listing sr_path sr_failed=0
    [[ ${sr_lane_name-} ]] || return 0
    for sr_need in "${@:2}"; do
        sr_mine=$sr_need.in-use/$sr_token.$sr_lane_name
        sr_listing=$(sr_list_folder "$sr_need") || :
        [[ $sr_listing != "$(<"$sr_mine")" ]] || continue
        for sr_other in "$sr_need".in-use/*; do
            [[ -s $sr_other && $sr_other != "$sr_mine" ]] || continue
            sr_withdraw "$sr_need"
            sr_fault "runs that went on side by side wrote into $sr_need; give each a copy in before, as with cp -r"
        done
        if [[ $(LC_ALL=C comm -23 "$sr_mine" - <<<"$sr_listing") ]]; then
            sr_withdraw "$sr_need"
            sr_warn changed_prepared 'the run changed a prepared folder, which had to be made again; give it a copy in before, as with cp -r'
            sr_failed=1
            continue
        fi
        sr_warn changed_prepared 'what the run added to a prepared folder was moved to added-to-prepared in its own'
        while IFS= read -r sr_path; do
            sr_path=${sr_path#* }
            [[ ! -e $sr_need/$sr_path && ! -L $sr_need/$sr_path ]] ||
                { mkdir -p -- "$1/${sr_path%/*}" && mv -fT -- "$sr_need/$sr_path" "$1/$sr_path"; } || { sr_withdraw "$sr_need"; sr_failed=1; }
        done < <(LC_ALL=C comm -13 "$sr_mine" - <<<"$sr_listing" | LC_ALL=C sort -k 2)
    done
    return "$sr_failed"
}

# sr_leave_prepared FOLDER...
sr_leave_prepared() {
    local sr_need
    [[ ${sr_lane_name-} ]] || return 0
    sr_restore_prepared "$sr_dir/added-to-prepared" "$@" || :
    for sr_need; do : >|"$sr_need.in-use/$sr_token.$sr_lane_name"; done
}
