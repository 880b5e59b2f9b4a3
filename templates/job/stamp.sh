# Noticing that an input has changed. Both the job and scalerun use this, so that their stamps can be compared.

# Prints a checksum of the names, sizes and times of all files under its arguments. It reads none of them.
sr_stamp() (
    # `ls` takes its format from these, which a study may set for its own program.
    unset BLOCK_SIZE BLOCKSIZE LS_BLOCK_SIZE POSIXLY_CORRECT QUOTING_STYLE LD_PRELOAD
    # A command line holds only so many paths.
    for ((sr_from = 1; sr_from <= $#; sr_from += 1000)); do
        LC_ALL=C TZ=UTC ls -ALRgo --full-time -- "${@:sr_from:1000}" 2>&1 || :
    done | while IFS= read -r sr_line; do
        # Blocks are allocated lazily, and a folder's own line changes when a file only passes through.
        [[ $sr_line == 'total '* || $sr_line == d* ]] || printf '%s\n' "$sr_line"
    done | cksum
)
