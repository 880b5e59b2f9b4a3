# shellcheck shell=bash disable=SC2154

# affinity_gather FOLDER NODES: joins the nodes' files into ranks.tsv, with this node's cores and sockets.
affinity_gather() {
    local file files lines size tries=0 socket cpu sockets=()
    while :; do
        files=("$1"/node.*) lines=()
        [[ -e ${files[0]} ]] || return 0
        for file in "${files[@]}"; do mapfile -t -O "${#lines[@]}" lines <"$file"; done
        read -r _ _ size _ <<<"${lines[0]}" || true
        # A shared file system may show another node's file late. A change to the folder makes it look again.
        { (($2 > 1 && tries++ < 30)) && [[ $size =~ ^[0-9]+$ ]] && ((${#lines[@]} < size)); } || break
        : >"$1/ranks.tsv.new"
        sleep 1
    done
    sr_read_distinct "$sr_sysfs"/devices/system/cpu/cpu[0-9]*/topology/thread_siblings_list
    for file in "$sr_sysfs"/devices/system/cpu/cpu[0-9]*/topology/physical_package_id; do
        { read -r socket 2>/dev/null <"$file" && ((socket >= 0)); } || continue
        cpu=${file%/topology/*}
        sockets[socket]+=${sockets[socket]:+,}${cpu##*cpu}
    done
    printf '%s\n' "cores"$'\t'"${sr_distinct[*]}" "sockets"$'\t'"${sockets[*]-}" "${lines[@]}" >"$1/ranks.tsv"
    sr_litter+=("${files[@]}" "$1/ranks.tsv.new")
}
