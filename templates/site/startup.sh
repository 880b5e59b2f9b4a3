# shellcheck shell=bash
# Reads the file that BASH_ENV names, as bash would have. Bash was started without that variable, so that the file can
# neither take the script's input, nor add to its output, nor move it to another folder. It must suit bash 3.2.

if [[ ${SCALERUN_BASH_ENV-} ]]; then
    builtin export BASH_ENV="$SCALERUN_BASH_ENV"
    sr_folder=$PWD
    builtin eval "sr_file=\"$BASH_ENV\""
    # shellcheck disable=SC1090,SC2154
    {
        [[ $sr_file == */* ]] || sr_file=./$sr_file
        builtin . "${sr_file/#\~\//$HOME/}" || :
        builtin trap - DEBUG
        builtin set +evx
        builtin cd -- "$sr_folder" || :
    } </dev/null >/dev/null 2>&1
fi
builtin unset SCALERUN_BASH_ENV
