# Noticing that files have changed, without reading them. Both the job and scalerun use this, so that their stamps can be compared.

# sr_list_tree FORMAT FIND_ARG...: prints a line for each folder, and one in FORMAT for each file. A folder has only its
# name, since its time changes when a file merely passes through.
sr_list_tree() (
    # A study may set these for its own program.
    unset POSIXLY_CORRECT LD_PRELOAD
    export LC_ALL=C
    find "${@:2}" \( -type d -printf 'd %p\n' -o -printf "$1\n" \) | sort
)

# sr_stamp INPUT...: a command line holds only so many paths.
sr_stamp() {
    for ((sr_from = 1; sr_from <= $#; sr_from += 1000)); do sr_list_tree '%m %s %T@ %p' -L "${@:sr_from:1000}" 2>&1; done | cksum
}

# An image is a file, or a folder whose links mean something only inside.
sr_image_stamp() { sr_list_tree '%P %s %T@ %l' -H "$1" ! -type d | cksum; }
