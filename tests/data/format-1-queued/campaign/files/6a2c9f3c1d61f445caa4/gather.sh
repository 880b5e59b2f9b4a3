# shellcheck shell=bash disable=SC2154

# affinity_gather FOLDER NODES: joins the nodes' files into ranks.tsv, with this node's cores.
affinity_gather() {
    local file files lines size tries=0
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
    printf '%s\n' "cores"$'\t'"${sr_distinct[*]}" "${lines[@]}" >"$1/ranks.tsv"
    rm -f -- "${files[@]}" "$1/ranks.tsv.new"
}
