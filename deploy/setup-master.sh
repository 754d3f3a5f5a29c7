#!/bin/sh
# Prepares a Salt master for saltgate: salt-api, a certificate, a login, nginx in front, and the extension. See --help.
#
#     ssh admin@master sudo sh -s -- --output - <setup-master.sh >setup.json
#
# The script may arrive on stdin, so nothing runs before its last line, and no child is given stdin.
# The password moves only through files and pipes, which keeps it out of every process's arguments.
set -eu

# For tests: a folder that stands for /, and other addresses than a real master has.
: "${SETUP_ROOT:=}"
: "${SETUP_API_PORT:=8000}"
: "${SETUP_PROXY_PORT:=8443}"
: "${SETUP_PROXY_HOST:=}"
# A run in a folder of its own must name its metadata service.
[ -n "$SETUP_ROOT" ] || : "${METADATA_URL:=http://169.254.169.254}"
# Seconds that a restarted master may take to answer a login.
: "${SETUP_WAIT:=120}"

salt_dir=$SETUP_ROOT/etc/salt
master_conf=$salt_dir/master.d/saltgate.conf
copied_conf=$salt_dir/master.d/saltgate-copied.conf
by_hand_conf=$salt_dir/master.d/saltgate-by-hand.conf
password_file=$salt_dir/saltgate-password
options_file=$salt_dir/saltgate-options
certificate=$salt_dir/pki/api/server.crt
private_key=$salt_dir/pki/api/server.key
nginx_dir=$SETUP_ROOT/etc/nginx
proxy_conf=$nginx_dir/conf.d/saltgate.conf
marker="# Written by saltgate's setup-master.sh, which replaces this file when it runs again."

usage() {
    cat <<'USAGE'
Usage: setup-master.sh [OPTIONS]

Run as root on a Salt master of the Debian or the RPM family. Sets up salt-api, a certificate, a login for
saltgate, nginx in front and saltgate's Salt extension, tries the login, and writes the file that `saltgate init` reads.
It restarts salt-master if its settings change. It is safe to run again, and puts things back if it fails.

  --output FILE     Where to write that file, or - for stdout. It holds the password [saltgate-setup.json]
  --address NAME    The name or IPv4 address at which saltgate and minions reach this master
                    [the instance's private IP, or else the host's own address]
  --port PORT       The port on which nginx listens for saltgate [8443]
  --api-port PORT   salt-api's port on loopback, unless salt-api is set up already [8000]
  --with LIST       Also allow what these settings of the stack need, separated by commas:
                    preseed (Admission=preseed), salt-events (SaltEvents),
                    stock-api (SaltExtension=false, beside the extension)
  --without LIST    Take those rights away again
  --no-extension    Do without the extension. The login gets Salt's own key functions, for SaltExtension=false
  --extension       Undo an earlier --no-extension
  --wheel FILE      Install the extension from this file on the master [the one that a release's script has in it]
  --new-password    Replace the password. A deployed stack cannot log in until `saltgate init` stores the new one
  --help            Show this text

A later run remembers --address, --port, --api-port, --with and --no-extension.
USAGE
}

say() {
    printf '%s\n' "$*" >&2
}

warn() {
    say "Warning: $*"
}

fail() {
    say "Error: $*"
    exit 1
}

# Keeps a command's output for fail_with_log.
quietly() {
    "$@" >"$work/log" 2>&1 3>&- 4>&-
}

fail_with_log() {
    say "Error: $*"
    tail -n 15 "$work/log" | awk '{ print "    " $0 }' >&2
    exit 1
}

installed() {
    command -v "$1" >/dev/null
}

# has LIST WORD
has() {
    case " $1 " in *" $2 "*) ;; *) return 1 ;; esac
}

# matches TEXT PATTERN. grep alone would be content with one line of the text.
matches() {
    [ "$(printf '%s' "$1" | wc -l)" -eq 0 ] && printf '%s\n' "$1" | grep -Eqx "$2"
}

# ---- Options

bad_option() {
    say "Error: $*"
    exit 2
}

parse_options() {
    output=saltgate-setup.json given_address='' port='' api_port='' with='' without='' new_password=''
    extension='' wheel=''
    while [ $# -gt 0 ]; do
        case $1 in
        -h | --help) usage && exit ;;
        --new-password) new_password=yes ;;
        --extension) choose_extension yes ;;
        --no-extension) choose_extension no ;;
        --output=* | --address=* | --port=* | --api-port=* | --with=* | --without=* | --wheel=*)
            set_option "${1%%=*}" "${1#*=}"
            ;;
        --output | --address | --port | --api-port | --with | --without | --wheel)
            set_option "$1" "${2-}"
            shift
            ;;
        *) bad_option "'$1' is not an option. --help lists them." ;;
        esac
        shift
    done
    for feature in $with; do
        ! has "$without" "$feature" || bad_option "$feature is in both --with and --without. Name it in one."
    done
}

set_option() {
    case $2 in '' | --*) bad_option "$1 needs a value. --help shows which." ;; esac
    case $1 in
    --output) check_output "$2" && output=$2 ;;
    --address) check_address "$2" && given_address=$2 ;;
    --port) check_port "$@" && port=$2 ;;
    --api-port) check_port "$@" && api_port=$2 ;;
    --with) check_features "$@" && with="$with $(echo "$2" | tr , ' ')" ;;
    --without) check_features "$@" && without="$without $(echo "$2" | tr , ' ')" ;;
    --wheel) check_wheel "$2" && choose_extension yes && wheel=$2 ;;
    esac
}

choose_extension() {
    [ "${extension:-$1}" = "$1" ] || bad_option "--no-extension rules out --extension and --wheel. Give one or the other."
    extension=$1
}

check_wheel() {
    if [ ! -f "$1" ] || ! matches "${1##*/}" 'saltext_saltgate-.+\.whl'; then
        bad_option "--wheel is '$1', but must be a file on the master that is named saltext_saltgate-*.whl."
    fi
}

check_output() {
    [ "$1" != - ] || return 0
    [ -d "$(dirname -- "$1")" ] || bad_option "--output is '$1', but that folder does not exist. Make it, or name another."
    if [ -L "$1" ] || { [ -e "$1" ] && [ ! -f "$1" ]; }; then
        bad_option "--output is '$1', which is not a plain file. Name a file, or - for stdout."
    fi
}

check_address() {
    case $1 in
    *[!0-9.]*) matches "$1" '[A-Za-z0-9][A-Za-z0-9.-]{0,252}' ;;
    *) is_ipv4 "$1" ;;
    esac || bad_option "--address is '$1', but must be a host name or an IPv4 address, with no https:// and no port."
}

is_ipv4() {
    matches "$1." '((25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])\.){4}'
}

check_port() {
    if ! matches "$2" '[1-9][0-9]{0,4}' || [ "$2" -gt 65535 ]; then
        bad_option "$1 is '$2', but must be a number from 1 to 65535."
    fi
}

check_features() {
    matches "$2," '((preseed|salt-events|stock-api),)+' ||
        bad_option "$1 is '$2', but takes preseed, salt-events and stock-api, separated by commas."
}

remembered() {
    [ ! -f "$options_file" ] || sed -n "s/^$1=//p" "$options_file"
}

recall_options() {
    : "${given_address:=$(remembered address)}"
    : "${extension:=$(remembered extension)}"
    : "${extension:=yes}"
    features=
    for feature in preseed salt-events stock-api; do
        if has "$(remembered with) $with" "$feature" && ! has "$without" "$feature"; then
            features="${features:+$features }$feature"
        fi
    done
}

# A login or a password that is older than the extension may be a deployed stack's, which calls Salt's own functions
# until its next deploy.
keep_stock_api() {
    if [ "$extension" = no ]; then
        ! has "$without" stock-api || fail "Without the extension, the login needs stock-api. Leave it out of --without."
        return
    fi
    if [ -n "$had_extension" ] || has "$features $without" stock-api; then return; fi
    if [ -s "$password_file" ] || grep -qs '^saltgate:' "$users_file"; then
        features="${features:+$features }stock-api"
    fi
}

remember_options() {
    printf '%s\n' "$marker" "address=$given_address" "with=$features" "extension=$extension" >"$work/options"
    put "$work/options" "$options_file" 644
}

# ---- Changes, and putting them back

# Notes how a file is before its first change. The journal has a line for each, and line N's copy is saved/N.
save() {
    ! grep -Fqx -- "$1" "$work/journal" || return 0
    [ ! -e "$1" ] || cp -p "$1" "$work/saved/$(($(wc -l <"$work/journal") + 1))"
    printf '%s\n' "$1" >>"$work/journal"
}

changed() {
    for path; do
        ! grep -Fqx -- "$(readlink -m "$path")" "$work/journal" || return 0
    done
    return 1
}

# make_folder PATH MODE [OWNER]
make_folder() {
    [ ! -d "$1" ] || return 0
    [ -d "$(dirname "$1")" ] || make_folder "$(dirname "$1")" 755
    save "$1"
    mkdir -m "$2" "$1"
    [ -z "${3-}" ] || chown "$3" "$1"
}

# put SOURCE TARGET MODE [OWNER]. A file that exists keeps its own mode, owner and SELinux label.
put() {
    target=$(readlink -m "$2")
    ! cmp -s "$1" "$target" || return 0
    save "$target"
    if [ ! -e "$target" ]; then
        : >"$target"
        chmod "$3" "$target"
        [ -z "${4-}" ] || chown "$4" "$target"
    fi
    cat "$1" >"$target"
    say "Wrote $2"
}

remove() {
    [ -e "$1" ] || return 0
    save "$(readlink -m "$1")"
    rm "$(readlink -m "$1")"
    say "Removed $1"
}

note_services() {
    for service in salt-master salt-api nginx; do
        ! quietly systemctl is-active "$service" || was_active="$was_active $service"
        ! quietly systemctl is-enabled "$service" || was_enabled="$was_enabled $service"
    done
}

restore_files() {
    line=$(wc -l <"$work/journal")
    while [ "$line" -gt 0 ]; do
        path=$(sed -n "${line}p" "$work/journal")
        if [ -e "$work/saved/$line" ]; then
            cp -p "$work/saved/$line" "$path"
        elif [ -d "$path" ]; then
            rmdir "$path"
        else
            rm -f "$path"
        fi || not_restored="$not_restored $path"
        line=$((line - 1))
    done
}

restore_service() {
    if ! has "$was_enabled" "$1" && quietly systemctl is-enabled "$1"; then
        quietly systemctl disable "$1" || return 1
    fi
    has "$restarted" "$1" || return 0
    if has "$was_active" "$1"; then
        quietly systemctl "$(restart_verb "$1")" "$1"
    else
        # A package that failed to install has no service to stop.
        quietly systemctl stop "$1" || ! quietly systemctl is-active "$1"
    fi
}

roll_back() {
    if [ ! -s "$work/journal" ] && [ -z "$restarted$enabled$new_packages$selinux_changed$extension_changed" ]; then
        say "Nothing was changed."
        return
    fi
    say "Putting things back"
    restore_files
    [ -z "$extension_changed" ] || restore_extension || not_restored="$not_restored saltext-saltgate"
    [ -z "$selinux_changed" ] || quietly setsebool -P httpd_can_network_connect 0 ||
        not_restored="$not_restored httpd_can_network_connect"
    for service in salt-master salt-api nginx; do
        restore_service "$service" || not_restored="$not_restored $service"
    done
    if [ -n "$not_restored" ]; then
        say "Error: Could not put back:$not_restored. For a service, \`systemctl status\` shows why."
        say "The earlier files are in $work/saved, each named after its line in $work/journal."
    else
        say "Every file and service is as it was."
    fi
    [ -z "$new_packages" ] || say "These packages stay installed, and none of them runs:$new_packages"
}

finish() {
    status=$?
    # A second Ctrl-C, or an ssh connection that has gone, must not stop this halfway.
    trap '' HUP INT PIPE TERM
    set +e
    [ "$status" -eq 0 ] || roll_back
    [ -n "$not_restored" ] || rm -rf "$work" "$wheels"
    exit "$status"
}

begin() {
    [ -n "$SETUP_ROOT" ] || [ "$(id -u)" -eq 0 ] || fail "This needs root. Run it with sudo."
    [ -n "${METADATA_URL-}" ] || fail "SETUP_ROOT is set, but METADATA_URL is not. Set both, or neither."
    if ! installed salt-master || [ ! -d "$salt_dir" ]; then
        fail "This machine has no salt-master with its settings in $salt_dir. Run this on the Salt master."
    fi
    installed systemctl || fail "This machine has no systemctl. Install master.conf and nginx.conf by hand instead."
    exec 4<"$salt_dir"
    flock -n 4 || fail "setup-master.sh is already running on this master. Wait for it to end."

    was_active='' was_enabled='' restarted='' enabled='' new_packages='' selinux_changed='' not_restored=''
    extension_changed=''
    work=$(mktemp -d)
    # Apart from the secrets, since salt-pip reads it as the master's user.
    wheels=$(mktemp -d)
    chmod 755 "$wheels"
    mkdir "$work/saved"
    : >"$work/journal"
    trap finish EXIT
    trap 'trap "" PIPE; fail "Interrupted."' HUP INT PIPE TERM
    note_services
}

# ---- What the master has now

# Salt's packages bring their own Python, and pip names it in the program's first line.
find_python() {
    program=$(readlink -f "$(command -v salt-master)")
    for python in "${program%/*}/bin/python3" "$(sed -n '1s/^#! *\([^ ]*python[^ ]*\).*/\1/p' "$program")" python3; do
        ! quietly "$python" -I -c 'import salt' || return 0
    done
    fail "Could not find the Python that runs $program. Install master.conf and nginx.conf by hand instead."
}

# py ARGUMENTS <PROGRAM. -I keeps the current folder off Python's path.
py() {
    "$python" -I - "$@"
}

# Reads the settings with Salt's own loader. It prints shell variables, and leaves in the file `copied` what
# saltgate.conf would otherwise hide: a setting in master.d replaces the same one in /etc/salt/master whole.
describe_master() {
    py "$salt_dir" "$master_conf" "$copied_conf" "$marker" "$work/copied" "$extension" <<'PYTHON'
import glob, shlex, sys
import salt.config, salt.utils.yaml

salt_dir, ours, copied, marker, new_copy, extension = sys.argv[1:]
main_path = salt_dir + "/master"

def read(paths):
    return salt.config.include_config(paths, main_path, verbose=False, exit_on_config_errors=True)

def generated(path):
    with open(path, errors="replace") as file:
        return path in (ours, copied) and file.readline().strip() == marker

def complete(api):
    return "port" in api and ("ssl_crt" in api or api.get("disable_ssl"))

main = salt.config.load_config(main_path, "SALT_MASTER_CONFIG", main_path)
if main.get("default_include", "master.d/*.conf") not in ("master.d/*.conf", salt_dir + "/master.d/*.conf"):
    sys.exit(f"{main_path} sets default_include, so master.d may not be read. Remove that setting.")
files = sorted(glob.glob(salt_dir + "/master.d/*.conf"))
others = [path for path in files if not generated(path)]
folder, included, earlier_copy = read(files), read(main.get("include")), read([copied])

own = {**main, **read(others), **included}
shared = ["external_auth", "netapi_enable_clients"]
if not complete(own.get("rest_cherrypy") or {}):
    shared.append("rest_cherrypy")
if extension == "yes":
    if own.get("keys.cache_driver", "localfs_key") != "localfs_key":
        sys.exit(f"keys.cache_driver is {own['keys.cache_driver']}, and the extension needs localfs_key. Add --no-extension.")
    if not any(isinstance(entry, dict) and "saltgate" in entry for entry in own.get("ext_pillar") or []):
        shared.append("ext_pillar")
for name in shared:
    if name in included:
        sys.exit(f"A file that {main_path} includes sets {name}, which hides saltgate's. Move it into master.d.")

# What master.d hides already stays hidden: a copy would bring back logins that nobody has now. But an external
# pillar that only this script's files hide was added since the last run, and is meant to work.
def is_hidden(name):
    return name in read(others) if name == "ext_pillar" else name in folder and name not in earlier_copy

in_main = [name for name in shared if main.get(name)]
hidden = [name for name in in_main if is_hidden(name)]
copy = {name: main[name] for name in in_main if name not in hidden}
with open(new_copy, "w") as file:
    file.write(salt.utils.yaml.safe_dump(copy, default_flow_style=False, sort_keys=False) if copy else "")

theirs = {**{name: main[name] for name in main if name not in hidden}, **read([new_copy, *others]), **included}
api = theirs.get("rest_cherrypy") or {}
logins = (theirs.get("external_auth") or {}).get("file") or {}
if "^filename" not in logins:
    logins = {**logins, "^filename": salt_dir + "/saltgate-users", "^hashtype": "sha256"}
plain = {"^filetype": "text", "^field_separator": ":", "^username_field": "1", "^password_field": "2"}
hash_type = logins.get("^hashtype", "plaintext")
if hash_type not in ("plaintext", "md5", "sha256", "sha512") or any(str(logins.get(k, v)) != v for k, v in plain.items()):
    sys.exit(f"Salt has one file of logins, and {logins['^filename']} is not name:hash text. Add saltgate's by hand.")

for name, value in {
    "master_user": theirs.get("user") or "root",
    "users_file": logins["^filename"],
    "hash_type": hash_type,
    "rights_for_all": "*" in logins,
    "had_extension": "saltgate.list" in str(((folder.get("external_auth") or {}).get("file") or {}).get("saltgate")),
    "add_ext_pillar": "ext_pillar" in shared,
    "copied_settings": ", ".join(copy),
    "hidden_settings": ", ".join(hidden),
    "open_settings": " and ".join(name for name in ("auto_accept", "open_mode") if theirs.get(name)),
    "their_api": "rest_cherrypy" not in shared,
    "their_api_port": api.get("port"),
    "earlier_api_port": (folder.get("rest_cherrypy") or {}).get("port"),
    "api_host": api.get("host", "127.0.0.1" if "rest_cherrypy" in shared else "0.0.0.0"),
    "api_scheme": "http" if api.get("disable_ssl") else "https",
    "api_prefix": api.get("root_prefix", "").rstrip("/"),
}.items():
    print(f"{name}={shlex.quote(str(value or ''))}")
PYTHON
}

read_master() {
    master_user='' users_file='' hash_type='' rights_for_all='' copied_settings='' hidden_settings='' open_settings=''
    their_api='' their_api_port='' earlier_api_port='' api_host='' api_scheme='' api_prefix=''
    had_extension='' add_ext_pillar=''
    description=$(describe_master 2>"$work/log") || fail_with_log "The master's settings do not allow this set-up."
    eval "$description"
    master_owner=$master_user:$(id -gn "$master_user") || fail "The master's user, $master_user, does not exist."
    if by_hand "$master_conf" && [ -e "$by_hand_conf" ]; then
        fail "$master_conf and $by_hand_conf were both written by hand. Move the first one's settings into the second."
    fi
}

by_hand() {
    [ -f "$1" ] && [ "$(head -n 1 "$1")" != "$marker" ]
}

# The first value of a directive in saltgate's file for nginx.
proxy_setting() {
    [ ! -f "$proxy_conf" ] || sed -n "s/^[[:space:]]*$1[[:space:]]\{1,\}\([^ ;]*\).*/\1/p" "$proxy_conf" | head -n 1
}

# A proxy that somebody wrote, or that asks for a client certificate, may guard more than this script's would.
read_proxy() {
    earlier_port=$(proxy_setting listen | sed 's/.*://')
    : "${port:=${earlier_port:-$SETUP_PROXY_PORT}}"
    [ "$(proxy_setting ssl_verify_client)" != on ] ||
        fail "$proxy_conf asks for a client certificate, and this script has none. Keep this master set up by hand."
    proxy_certificate=$certificate
    by_hand "$proxy_conf" || return 0
    proxy_certificate=$(proxy_setting ssl_certificate)
    [ "$port" = "$earlier_port" ] ||
        fail "$proxy_conf was written by hand, and does not listen on $port. Edit it, or delete it to get a new one."
}

port_is_free() {
    py "$1" "$2" 2>/dev/null <<'PYTHON'
import socket, sys
with socket.socket() as probe:
    probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    probe.bind((sys.argv[1], int(sys.argv[2])))
PYTHON
}

check_ports() {
    if [ -n "$their_api_port" ] && [ "${api_port:-$their_api_port}" != "$their_api_port" ]; then
        fail "The master's own settings put salt-api on port $their_api_port. Leave out --api-port."
    fi
    : "${api_port:=${their_api_port:-${earlier_api_port:-$SETUP_API_PORT}}}"
    [ "$port" != "$api_port" ] || fail "Port $port is salt-api's. Choose another for nginx with --port."
    [ "$port" = "$earlier_port" ] || port_is_free "$SETUP_PROXY_HOST" "$port" ||
        fail "Port $port is in use. Choose another for nginx with --port."
    [ -n "$their_api" ] || [ "$api_port" = "$earlier_api_port" ] || port_is_free 127.0.0.1 "$api_port" ||
        fail "Port $api_port is in use. Choose another for salt-api with --api-port."
}

# The line for the users file, from the file that holds the password.
login_line() {
    printf 'saltgate:'
    if [ "$hash_type" = plaintext ]; then
        tr -d '\n' <"$1" && echo
    else
        tr -d '\n' <"$1" | "${hash_type}sum" | cut -d ' ' -f 1
    fi
}

# A deployed stack depends on the login that exists, so only --new-password replaces it.
check_login() {
    [ -z "$new_password" ] && grep -qs '^saltgate:' "$users_file" || return 0
    if [ ! -s "$password_file" ] || ! login_line "$password_file" | grep -Fqx -f - "$users_file"; then
        fail "$users_file has a login for saltgate, and this script does not know its password." \
            "To keep it, put that password in $password_file and run this again. To replace it, add --new-password."
    fi
}

check_certificate() {
    if [ -e "$certificate" ] && [ -e "$private_key" ]; then return; fi
    if [ -e "$certificate" ] || [ -e "$private_key" ]; then
        fail "Only one of $certificate and $private_key exists. Restore the other, or move it away to get a new pair."
    fi
}

warn_of_settings() {
    [ -z "$open_settings" ] ||
        warn "The master has $open_settings on, so it lets in any minion, whatever saltgate decides." \
            "Turn that off once saltgate is deployed and not paused."
    [ -z "$copied_settings" ] ||
        warn "master.d replaces $copied_settings in $salt_dir/master, so $copied_conf has a copy." \
            "An edit of the original takes effect only when you run this again, or move it into master.d."
    [ -z "$hidden_settings" ] ||
        warn "master.d replaces $hidden_settings in $salt_dir/master, as it did before. To use yours, move it into master.d."
    if [ -n "$without" ] && { [ -e "$by_hand_conf" ] || by_hand "$master_conf" || by_hand "$proxy_conf"; }; then
        warn "--without does not take away what a file that was written by hand allows."
    fi
    if [ "$extension" = yes ] && has "$features" stock-api; then
        warn "The login keeps Salt's own key functions, so that a stack with SaltExtension=false goes on working." \
            "Once yours is deployed with SaltExtension=true, run this again with --without stock-api."
    elif [ "$extension" = no ] && [ -n "$had_extension" ]; then
        warn "The login loses the extension's functions, so a deployed stack needs SaltExtension=false." \
            "The extension stays installed, and top files go on matching the roles that it has stored."
    fi
    [ -z "$rights_for_all" ] || warn "external_auth gives rights to '*' under file, and saltgate's login may get them too."
    case $api_host in
    127.* | ::1 | localhost) ;;
    *) warn "salt-api listens on $api_host:$api_port, where saltgate's login can read the event bus." \
        "Let saltgate reach only port $port." ;;
    esac
}

# ---- Packages

install_packages() {
    missing=
    for program in salt-api nginx openssl curl; do
        installed "$program" || missing="$missing $program"
    done
    [ -n "$missing" ] || return 0
    say "Installing$missing"
    # Settings that outlived an earlier nginx are somebody's own.
    if [ -e "$nginx_dir/nginx.conf" ]; then stock_nginx=''; else stock_nginx=yes; fi
    # Debian's packages start their services.
    restarted="$restarted$missing"
    if installed apt-get; then
        install_with_apt
    elif installed dnf; then
        install_with_rpm dnf
    elif installed yum; then
        install_with_rpm yum
    else
        fail "This machine has no apt-get, dnf or yum. Install$missing, and run this again."
    fi
    new_packages=$missing
    if has "$missing" nginx && [ -n "$stock_nginx" ]; then close_default_site; fi
}

# pin_salt_api SEPARATOR COMMAND, where the command prints salt-master's version.
# Any other version of salt-api would take the whole of Salt with it.
pin_salt_api() {
    packages=$missing
    has "$missing" salt-api || return 0
    separator=$1
    shift
    if ! version=$("$@" 2>/dev/null) || [ -z "$version" ]; then
        fail "salt-master did not come from a package. Install salt-api in the same way, and run this again."
    fi
    packages=" salt-api$separator$version${missing#" salt-api"}"
}

# shellcheck disable=SC2016,SC2086 # ${Version} is dpkg's, and $packages is a list.
install_with_apt() {
    pin_salt_api '=' dpkg-query --show --showformat '${Version}' salt-master
    # One broken source fails the update, though the others may have all that is needed.
    quietly apt-get update || true
    quietly env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get install --yes --no-install-recommends --no-remove -o DPkg::Lock::Timeout=300 $packages ||
        fail_with_log "apt-get could not install$packages. Install that yourself, and run this again."
}

# shellcheck disable=SC2086 # $packages is a list.
install_with_rpm() {
    pin_salt_api '-' rpm --query --queryformat '%{VERSION}-%{RELEASE}' salt-master
    quietly "$1" install --assumeyes $packages ||
        fail_with_log "$1 could not install$packages. Install that yourself, and run this again."
}

# Each family ships its welcome page in another place. This belongs to the install, so it is never put back.
close_default_site() {
    rm -f "$nginx_dir/sites-enabled/default"
    [ ! -f "$nginx_dir/conf.d/default.conf" ] || mv "$nginx_dir/conf.d/default.conf" "$nginx_dir/conf.d/default.conf.off"
    awk '/^[ \t]*server[ \t]*[{]/ { inside = 1 }
        inside { if ($0 !~ /^[ \t]*#/) depth += gsub(/[{]/, "{") - gsub(/[}]/, "}"); inside = depth; $0 = "#" $0 }
        { print }' "$nginx_dir/nginx.conf" >"$work/nginx.conf"
    cat "$work/nginx.conf" >"$nginx_dir/nginx.conf"
    say "Turned off nginx's default site on port 80"
}

# ---- The extension

# compare_extension FOLDER [WHEEL] prints none, same or other. It packs the extension that is installed into a wheel in
# that folder, so that pip can put it back.
compare_extension() {
    py "$@" <<'PYTHON'
import importlib.metadata, pathlib, sys, zipfile

def code(files):
    return {name: content for name, content in files.items() if name.startswith("saltext/")}

folder, *wheels = sys.argv[1:]
new = {}
for path in wheels:
    with zipfile.ZipFile(path) as wheel:
        new = {name: wheel.read(name) for name in wheel.namelist() if not name.endswith("/")}
try:
    found = importlib.metadata.distribution("saltext-saltgate")
except importlib.metadata.PackageNotFoundError:
    print("none")
    sys.exit()
old = {str(file): file.read_binary() for file in found.files if file.suffix != ".pyc" and file.locate().is_file()}
with zipfile.ZipFile(pathlib.Path(folder, f"saltext_saltgate-{found.version}-py3-none-any.whl"), "w") as wheel:
    for name, content in old.items():
        wheel.writestr(name, content)
print("same" if not wheels or code(old) == code(new) else "other")
PYTHON
}

check_extension() {
    [ "$extension" = yes ] || return 0
    mkdir "$wheels/new" "$wheels/earlier"
    if [ -n "$wheel" ]; then cat -- "$wheel" >"$wheels/new/${wheel##*/}"; else unpack_wheel "$wheels/new"; fi
    wheel=$(echo "$wheels"/new/*.whl)
    [ -f "$wheel" ] || wheel=''
    installed_extension=$(compare_extension "$wheels/earlier" ${wheel:+"$wheel"} 2>"$work/log") ||
        fail_with_log "Could not read the extension's files."
    [ -n "$wheel" ] || [ "$installed_extension" != none ] ||
        fail "This copy of the script has no extension in it. Use the one in a release, which \`make dist\` builds," \
            "or add --wheel FILE or --no-extension."
}

# master_pip COMMAND ARGUMENTS. salt-pip works only in Salt's packages, where it keeps the extension through upgrades.
master_pip() (
    # The master's user must be able to read the current folder, and what pip writes.
    cd /
    umask 022
    export PIP_DISABLE_PIP_VERSION_CHECK=1
    if [ -x "${python%/bin/python3}/salt-pip" ]; then
        quietly "${python%/bin/python3}/salt-pip" "$@"
    else
        quietly "$python" -I -m pip "$@"
    fi
)

install_wheel() {
    master_pip install --no-index --no-deps --force-reinstall "$1"
}

install_extension() {
    [ "$extension" = yes ] && [ "$installed_extension" != same ] || return 0
    say "Installing the Salt extension"
    extension_changed=yes
    install_wheel "$wheel" ||
        fail_with_log "pip could not install the extension. Install its wheel yourself, or add --no-extension."
}

restore_extension() {
    if [ "$installed_extension" = none ]; then
        [ "$(compare_extension "$work")" = none ] || master_pip uninstall --yes saltext-saltgate
    else
        earlier=$(echo "$wheels"/earlier/*.whl)
        # A pip that could not install may have changed nothing, and would fail again.
        [ "$(compare_extension "$work" "$earlier")" = same ] || install_wheel "$earlier"
    fi
}

# ---- The address

imds() {
    path=$1
    shift
    curl --disable --fail --silent --noproxy '*' --max-time 3 "$@" "$METADATA_URL/latest/$path"
}

# metadata PATH PATTERN. Prints nothing for an answer that is not EC2's.
metadata() {
    answer=$(imds "meta-data/$1" --header "X-aws-ec2-metadata-token: $token") || return 0
    ! matches "$answer" "$2" || echo "$answer"
}

find_address() {
    instance_id='' region='' address=$given_address
    if token=$(imds api/token --request PUT --header 'X-aws-ec2-metadata-token-ttl-seconds: 60'); then
        instance_id=$(metadata instance-id 'i-[0-9a-f]+')
        region=$(metadata placement/region '[a-z0-9-]+')
        : "${address:=$(metadata local-ipv4 '[0-9.]+')}"
    fi
    [ -n "$instance_id" ] || warn "EC2's metadata service did not answer, so \`saltgate init\` cannot find this master's network."
    : "${address:=$(hostname -I 2>/dev/null | tr ' ' '\n' | grep -Fv : | head -n 1)}"
    [ -n "$address" ] || fail "Could not find this machine's address. Give it with --address."
}

# ---- Files

write_certificate() {
    [ ! -e "$certificate" ] || return 0
    if is_ipv4 "$address"; then name=IP:$address; else name=DNS:$address; fi
    quietly openssl req -x509 -newkey rsa:3072 -nodes -days 3650 -subj /CN=salt-api -addext "subjectAltName=$name" \
        -keyout "$work/server.key" -out "$work/server.crt" || fail_with_log "openssl could not make a certificate."
    make_folder "${certificate%/*}" 750 "$master_owner"
    put "$work/server.key" "$private_key" 600 "$master_owner"
    put "$work/server.crt" "$certificate" 644 "$master_owner"
}

write_login() {
    if [ -n "$new_password" ] || [ ! -s "$password_file" ]; then
        openssl rand -hex 24 >"$work/password"
        put "$work/password" "$password_file" 600
    fi
    # It may have been made by hand.
    chmod 600 "$password_file"
    login_line "$password_file" >"$work/login"
    ! grep -Fqxs -f "$work/login" "$users_file" || return 0
    # First, because Salt stops reading at a line that it cannot split.
    { cat "$work/login" && { grep -sv '^saltgate:' "$users_file" || true; }; } >"$work/users"
    put "$work/users" "$users_file" 600 "$master_owner"
}

# As deploy/master.conf, which explains each setting.
master_settings() {
    stock='key.list_all$, key.print$, key.accept$, key.delete_dict$'
    clients=wheel functions=$stock
    if [ "$extension" = yes ]; then
        functions='saltgate.list$, saltgate.accept$, saltgate.delete$, saltgate.set_facts$, saltgate.run$'
        ! has "$features" stock-api || functions="$functions, $stock"
    fi
    ! has "$features" preseed || functions="$functions, key.gen_accept\$"
    ! has "$features" salt-events || clients="$clients, runner"
    echo "$marker"
    [ -n "$their_api" ] || cat <<CONFIG
rest_cherrypy:
  host: '$api_host'
  port: $api_port
  ssl_crt: $certificate
  ssl_key: $private_key
  thread_pool: 8
CONFIG
    cat <<CONFIG
netapi_enable_clients: [$clients]
wheelclient_returns: False
external_auth:
  file:
    ^filename: $users_file
    ^filetype: text
    ^hashtype: $hash_type
    saltgate:
      - '@wheel': [$functions]
CONFIG
    ! has "$features" salt-events || echo "      - '@runner': [event.send\$]"
    [ -z "$add_ext_pillar" ] || printf 'ext_pillar:\n  - saltgate: {}\n'
}

write_master_settings() {
    make_folder "$salt_dir/master.d" 755
    if by_hand "$master_conf"; then
        say "$master_conf was written by hand. Its settings still apply, from a file of their own."
        put_like "$master_conf" "$master_conf" "$by_hand_conf"
    fi
    if [ -s "$work/copied" ]; then
        { echo "$marker" && echo "# From $salt_dir/master, which master.d replaces." && cat "$work/copied"; } >"$work/copy"
        put_like "$salt_dir/master" "$work/copy" "$copied_conf"
    else
        remove "$copied_conf"
    fi
    master_settings >"$work/master.conf"
    put "$work/master.conf" "$master_conf" 644
}

# put_like MODEL SOURCE TARGET. The copy of a file is no easier to read than the file.
put_like() {
    put "$2" "$3" "$(stat -L -c %a "$1")" "$(stat -L -c %u:%g "$1")"
}

upstream() {
    case $api_host in
    0.0.0.0) host=127.0.0.1 ;;
    ::) host='[::1]' ;;
    *:*) host="[$api_host]" ;;
    *) host=$api_host ;;
    esac
    echo "$api_scheme://$host:$api_port$api_prefix"
}

# As deploy/nginx.conf, which explains each setting.
proxy_settings() {
    cat <<CONFIG
$marker
server {
    listen ${SETUP_PROXY_HOST:+$SETUP_PROXY_HOST:}$port ssl;
    ssl_certificate $certificate;
    ssl_certificate_key $private_key;
    ssl_protocols TLSv1.2 TLSv1.3;
    client_max_body_size 8m;
    proxy_read_timeout 70s;

    location = /login {
        limit_except POST { deny all; }
        proxy_pass $(upstream)/login;
    }

    location = /run {
        limit_except POST { deny all; }
        proxy_pass $(upstream)/run;
    }

    location = / {
        limit_except POST { deny all; }
        proxy_pass $(upstream)/;
    }

    location / {
        return 403;
    }
}
CONFIG
}

write_proxy_settings() {
    if by_hand "$proxy_conf"; then
        say "$proxy_conf was written by hand, and stays as it is."
    else
        make_folder "$nginx_dir/conf.d" 755
        proxy_settings >"$work/proxy.conf"
        put "$work/proxy.conf" "$proxy_conf" 644
    fi
    quietly nginx -t || fail_with_log "nginx refuses its settings."
    nginx -T >"$work/nginx.all" 2>/dev/null
    grep -Fq "configuration file $proxy_conf:" "$work/nginx.all" ||
        fail "nginx does not read $proxy_conf. Add \`include $nginx_dir/conf.d/*.conf;\` to the http block of nginx.conf."
}

# ---- Services

allow_proxy_in_selinux() {
    installed getenforce && [ "$(getenforce)" = Enforcing ] || return 0
    [ "$port" = 8443 ] || [ "$port" = "$earlier_port" ] ||
        warn "SELinux may keep nginx off port $port. To allow it: semanage port -a -t http_port_t -p tcp $port"
    ! getsebool httpd_can_network_connect | grep -q ' on$' || return 0
    selinux_changed=yes
    quietly setsebool -P httpd_can_network_connect 1 || fail_with_log "Could not let nginx reach salt-api under SELinux."
    say "Turned on SELinux's httpd_can_network_connect"
}

warn_of_other_sites() {
    ! has "$was_active" nginx || return 0
    sites=$(sed -n 's/^[^#]*listen[[:space:]]\{1,\}\([^ ;]*\).*/\1/p' "$work/nginx.all" |
        grep -Ev "(^|:)$port\$" | sort -u | tr '\n' ' ')
    [ -z "$sites" ] || warn "nginx was not running, and will now also serve its other sites, on: ${sites% }"
}

# A reload keeps nginx's other sites up.
restart_verb() {
    if [ "$1" = nginx ] && quietly systemctl is-active nginx; then echo reload; else echo restart; fi
}

fail_with_status() {
    quietly systemctl status --no-pager --full --lines 10 "$1" || true
    fail_with_log "$1 did not start."
}

# is_stale SERVICE FILES
is_stale() {
    [ "$1" != salt-master ] || [ -z "$extension_changed" ] || return 0
    shift
    changed "$@"
}

# run_service SERVICE FILES. Restarts it if what it has read has changed.
run_service() {
    service=$1
    shift
    if ! quietly systemctl is-enabled "$service"; then
        enabled="$enabled $service"
        quietly systemctl enable "$service" || fail_with_log "Could not enable $service."
    fi
    # Without the options file no run has ended yet, and one that was killed may have left files that nothing has read.
    if [ -e "$options_file" ] && ! is_stale "$service" "$@" && quietly systemctl is-active "$service"; then return; fi
    verb=restart doing=Starting
    ! has "$was_active" "$service" || verb=$(restart_verb "$service") doing=Restarting
    [ "$verb" != reload ] || doing=Reloading
    say "$doing $service"
    restarted="$restarted $service"
    quietly systemctl "$verb" "$service" || fail_with_status "$service"
}

run_services() {
    run_service salt-master "$master_conf" "$copied_conf"
    # A restart also ends the sessions of an old password.
    run_service salt-api "$master_conf" "$copied_conf" "$certificate" "$password_file"
    run_service nginx "$proxy_conf" "$certificate"
}

# ---- The check, and the result

# post PATH OPTIONS. The pin takes the place of the usual checks, as it does in saltgate.
post() {
    path=$1
    shift
    quietly curl --disable --fail --silent --show-error --noproxy '*' --max-time 30 \
        --insecure --pinnedpubkey "$work/pin.pem" --header 'Accept: application/json' \
        --cookie "$work/cookies" --cookie-jar "$work/cookies" --output "$work/reply" \
        "$@" "https://${SETUP_PROXY_HOST:-127.0.0.1}:$port$path"
}

log_in() {
    tr -d '\n' <"$password_file" | post /login --data 'username=saltgate&eauth=file' --data-urlencode password@-
}

count_keys() {
    py "$work/reply" "$extension" <<'PYTHON'
import json, sys
with open(sys.argv[1]) as file:
    reply = file.read()
try:
    keys = json.loads(reply)["return"][0]["data"]["return"]
    if sys.argv[2] == "no":
        print(sum(len(ids) for state, ids in keys.items() if state.startswith("minions")))
    elif isinstance(keys, str):
        sys.exit(f"salt-master has not loaded the extension, or it failed: {keys[:1000]}")
    elif "error" in keys:
        sys.exit(f"The extension refuses this master: {keys['error']}. To do without it, add --no-extension.")
    elif not keys["setup"]["ext_pillar"]:
        sys.exit("Another of the master's settings turns off saltgate's external pillar. See ext_pillar and exclude_ext_pillar.")
    else:
        print(sum(len(keys[state]) for state in ("accepted", "pending", "denied", "rejected")))
except (AttributeError, LookupError, TypeError, ValueError):
    sys.exit(f"salt-api answered: {reply[:1000]}")
PYTHON
}

try_login() {
    say "Trying the login through nginx"
    quietly openssl x509 -in "$proxy_certificate" -out "$work/certificate.pem" ||
        fail_with_log "Could not read the certificate $proxy_certificate."
    openssl x509 -in "$work/certificate.pem" -noout -pubkey >"$work/pin.pem"
    deadline=$(($(date +%s) + SETUP_WAIT))
    # A master that is still starting refuses even a good password.
    until log_in; do
        [ "$(date +%s)" -lt "$deadline" ] ||
            fail_with_log "The login did not work in $SETUP_WAIT s. The master's log and nginx's error log may say why."
        for service in salt-master salt-api nginx; do
            quietly systemctl is-active "$service" || fail_with_status "$service"
        done
        sleep 1
    done
    call='"fun": "key.list_all"'
    [ "$extension" = no ] || call='"fun": "saltgate.list", "everything": true, "setup": true'
    if ! post / --max-time 70 --header 'Content-Type: application/json' --data "[{\"client\": \"wheel\", $call}]" ||
        ! keys=$(count_keys 2>"$work/log"); then
        fail_with_log "The login works, but could not list the keys. Check external_auth in master.d, and the master's log."
    fi
    say "The login works. Keys on the master: $keys"
}

result() {
    py "$address" "$port" "$password_file" "$work/certificate.pem" "$keys" "$instance_id" "$region" "$extension" <<'PYTHON'
import json, pathlib, sys
address, port, password, certificate, keys, instance_id, region, extension = sys.argv[1:]
print(json.dumps({
    "version": 1,
    "url": f"https://{address}:{port}",
    "address": address,
    "username": "saltgate",
    "password": pathlib.Path(password).read_text().replace("\n", ""),
    "eauth": "file",
    "certificate": pathlib.Path(certificate).read_text(),
    "keys": int(keys),
    "extension": extension == "yes",
    "instance_id": instance_id or None,
    "region": region or None,
}, indent=2))
PYTHON
}

write_result() {
    result >"$work/result"
    if [ "$output" = - ]; then
        cat "$work/result" >&3 || fail "Could not write the set-up file to stdout."
        output=FILE
    else
        # Whoever ran sudo must be able to copy it.
        quietly install -m 600 -o "${SUDO_UID:-$(id -u)}" -- "$work/result" "$output" || fail_with_log "Could not write $output."
    fi
    # The password is out, so from here on nothing may undo it.
    trap 'rm -rf "$work" "$wheels"' EXIT
    [ "$output" = FILE ] || say "Wrote $output"
}

main() {
    parse_options "$@"
    # Only the result goes to stdout.
    exec 3>&1 >&2
    export LC_ALL=C
    # A plain `su` leaves out the folders that hold nginx.
    [ -n "$SETUP_ROOT" ] || PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin
    umask 022
    begin

    find_python
    recall_options
    read_master
    keep_stock_api
    read_proxy
    check_extension
    check_login
    check_certificate
    check_ports
    warn_of_settings

    install_packages
    install_extension
    umask 077
    find_address
    write_certificate
    write_login
    write_master_settings
    write_proxy_settings

    allow_proxy_in_selinux
    warn_of_other_sites
    run_services
    try_login
    remember_options
    write_result

    say "The master is ready at https://$address:$port. Its firewall must let saltgate reach that port."
    [ -z "$new_password" ] || warn "A deployed stack cannot log in until \`saltgate init\` has stored the new password."
    say "Next, on a machine with your AWS login: saltgate init $output"
    say "The set-up file holds the password, so delete it afterwards."
}

# unpack_wheel FOLDER. A piped script can bring no other file, so `make dist` puts the extension's wheel here.
unpack_wheel() {
    : "$1"
}

main "$@" </dev/null
