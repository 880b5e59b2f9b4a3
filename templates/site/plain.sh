# shellcheck shell=bash
# Undoes what a caller, a profile or a site's setup may have done to this shell. It must suit bash 3.2.
# Variables stay, and so do functions such as `module`, unless they hide a command that scalerun's scripts use.

builtin unset -f . : [ builtin cd command declare echo eval exec exit export false kill local printf pwd read return \
    set shift shopt source test trap true type umask unalias unset wait \
    base64 bash cat chmod cksum cp date df env head id install ln ls mkdir mv readlink realpath rm setsid sha256sum \
    sleep stat tail tar touch wc
\trap - EXIT ERR DEBUG RETURN
\unalias -a
unset POSIXLY_CORRECT CDPATH GLOBIGNORE TMOUT FUNCNEST EXECIGNORE IFS
set +aefkmuvxCET +o pipefail +o posix -B
shopt -u dotglob expand_aliases extglob failglob nocaseglob nocasematch nullglob xpg_echo
shopt -u globstar inherit_errexit lastpipe 2>/dev/null || :
export -n SHELLOPTS BASHOPTS
