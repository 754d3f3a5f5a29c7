#!/bin/sh
# EC2 user data for a Linux image with salt-minion installed: names the minion after its instance, with a key
# of its own, and prints that key's proof on the console. Set SALT_MASTER below. It is meant for the first boot only,
# as it discards the minion's key. `console` and `tag` need openssl, and `tag` and `preseed` the AWS CLI.
# Build the image with salt-minion disabled, or it asks to join under its default id before this script runs.
# Do not add `set -x`: under `preseed` it would log the private key.
set -eu

: "${SALT_MASTER:=salt}"
# The Admission of the stack, or of the instance's group: console, tag, preseed or inventory.
: "${ADMISSION:=console}"
# One of the stack's MinionIdTemplates, or of the group's ids. {tag:Key} needs tags in the instance's metadata.
# Beside an instance id, write text in place of any *. With * and no instance id, as in build-*, the id is this
# machine's host name, which must have that shape, and the script also sets the tag, as under `tag`.
# Under preseed the id comes with the key, and this is not read.
[ -n "${MINION_ID-}" ] || MINION_ID='{instance_id}'
: "${PRESEED_PATH:=/saltgate/keys}"
# How often to try AWS, and the shortest pause in whole seconds. Pauses grow to between 4 and 8 times that, so these
# come to about 16 minutes, which outlasts a lost event and the sweep that makes up for it.
: "${TRIES:=35}"
: "${PAUSE:=5}"

: "${SALT_CONFIG_DIR:=/etc/salt}"
# Salt's own pki_dir is always used. If this is set, the script stops unless the two agree.
: "${SALT_PKI_DIR:=}"
# The Python that runs salt-minion. Unless this is set, it is looked for beside that program.
: "${SALT_PYTHON:=}"
: "${HOST_NAME:=$(uname -n)}"
: "${METADATA_URL:=http://169.254.169.254}"
: "${CONSOLE:=/dev/kmsg}"
: "${AWS_CLI:=aws}"
: "${SYSTEMCTL:=systemctl}"

fail() {
    echo "$1" >&2
    exit 1
}

need() {
    command -v "$1" >/dev/null || fail "${2-ADMISSION=$ADMISSION} needs $1, which is not installed."
}

imds() {
    path=$1
    shift
    curl --fail --silent --show-error --noproxy '*' --max-time 5 --retry 5 "$@" "$METADATA_URL/latest/$path"
}

metadata() {
    imds "meta-data/$1" --header "X-aws-ec2-metadata-token: $token"
}

# The metadata's host name has the VPC's own domain, if there is one. EC2's private DNS name never does.
private_host() {
    name=$(metadata local-hostname) && printf '%s' "${name%%[. ]*}"
}

placeholder() {
    case $1 in
    instance_id) printf '%s' "$instance_id" ;;
    instance_hex) printf '%s' "${instance_id#i-}" ;;
    private_host) private_host ;;
    private_dns) private_host && if [ "$region" = us-east-1 ]; then echo .ec2.internal; else echo ".$region.compute.internal"; fi ;;
    private_ip) metadata local-ipv4 ;;
    private_ip_dashed) metadata local-ipv4 | tr . - ;;
    public_dns) metadata public-hostname ;;
    account)
        imds dynamic/instance-identity/document --header "X-aws-ec2-metadata-token: $token" |
            sed -n 's/.*"accountId" *: *"\([0-9]*\)".*/\1/p'
        ;;
    region) printf '%s' "$region" ;;
    az) metadata placement/availability-zone ;;
    tag:?*) metadata "tags/instance/${1#tag:}" ;;
    *) fail "MINION_ID has {$1}, which is not a placeholder of MinionIdTemplates." ;;
    esac
}

# Whether MINION_ID stands for a name that AWS does not know. Only the fingerprint tag ties that to an instance.
is_host_name() {
    case $ADMISSION:$MINION_ID in
    preseed:* | *'{instance_id}'* | *'{instance_hex}'*) return 1 ;;
    esac
    printf '%s\n' "$MINION_ID" | sed 's/{[^}]*}//g' | grep -q '[*]'
}

lower() {
    printf '%s' "$1" | LC_ALL=C tr '[:upper:]' '[:lower:]'
}

take_host_name() {
    # shellcheck disable=SC2254 # The * is meant as a pattern.
    case $(lower "$HOST_NAME") in
    $(lower "$minion_id")) minion_id=$HOST_NAME ;;
    *) fail "MINION_ID is $MINION_ID, but the host name $HOST_NAME does not have that shape." ;;
    esac
}

# From left to right, so that a tag's text is never read as a placeholder.
fill_minion_id() {
    minion_id=
    rest=${MINION_ID%@[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]}
    while [ "${rest#*\{*\}}" != "$rest" ]; do
        minion_id=$minion_id${rest%%\{*}
        rest=${rest#*\{}
        field=${rest%%\}*}
        rest=${rest#*\}}
        value=$(placeholder "$field") || value=
        [ -n "$value" ] || [ "$field" != public_dns ] ||
            fail "Could not fill in {$field} of MINION_ID. The instance needs a public address, in a VPC with DNS hostnames."
        [ -n "$value" ] ||
            fail "Could not fill in {$field} of MINION_ID. A tag must be set at launch, with InstanceMetadataTags enabled."
        minion_id=$minion_id$value
    done
    minion_id=$minion_id$rest
    if is_host_name; then take_host_name; fi
    others=$(printf '%s' "$minion_id" | LC_ALL=C tr -d 'A-Za-z0-9._-' | wc -c)
    if [ "$others" -gt 0 ] || [ -z "$minion_id" ] || [ "${#minion_id}" -gt 160 ]; then
        fail "MINION_ID must give 1 to 160 characters of A-Z a-z 0-9 . _ -, but gives: $minion_id"
    fi
}

# keep_trying STEP WHAT. A new instance, its role's credentials and its parameter all take a while to appear.
keep_trying() {
    try=1
    until "$1"; do
        [ "$try" -lt "$TRIES" ] || fail "Could not $2 in $TRIES tries. salt-minion was not started."
        # The whole account shares AWS's rate limits, so instances that started together back off and drift apart.
        least=$((PAUSE * (try < 3 ? try : 4)))
        sleep $((least + $(od -An -N2 -tu2 /dev/urandom) % (least + 1)))
        try=$((try + 1))
    done
}

# Salt's packages keep their Python in bin/, and a venv or a distribution keeps it in the program's own folder.
find_salt_python() {
    program=$(command -v salt-minion) || fail "salt-minion is not on the PATH. Install it in the image, or set SALT_PYTHON."
    folder=$(dirname "$(readlink -f "$program")")
    SALT_PYTHON=$(PATH=$folder/bin:$folder:$PATH && command -v python3) || SALT_PYTHON=python3
}

# Only Salt knows what its files add up to, with their includes and root_dir.
ask_salt() {
    answer=$("$SALT_PYTHON" -c '
import os, sys, salt.config, salt.syspaths as paths
opts = salt.config.minion_config(sys.argv[1], ignore_config_errors=False)
cache = os.path.join(opts["root_dir"], os.path.relpath(paths.CONFIG_DIR, paths.ROOT_DIR), "minion_id")
print(opts["id"], opts["pki_dir"], cache, sep="\n")
' "$SALT_CONFIG_DIR/minion") ||
        fail "$SALT_PYTHON could not read Salt's settings in $SALT_CONFIG_DIR. Mend the error above, or set SALT_PYTHON to Salt's Python."
    { read -r salt_id && read -r pki_dir && read -r id_cache; } <<ANSWER
$answer
ANSWER
    private_key=$pki_dir/minion.pem
    public_key=$pki_dir/minion.pub
    [ -z "$SALT_PKI_DIR" ] || [ "$(readlink -m "$SALT_PKI_DIR")" = "$(readlink -m "$pki_dir")" ] ||
        fail "SALT_PKI_DIR is $SALT_PKI_DIR, but the minion's pki_dir is $pki_dir. Unset SALT_PKI_DIR, or change pki_dir."
}

# Salt's cache of the id outlasts a highstate that empties minion.d, but counts only while no file names another id.
cache_id() {
    setting="^[\"']?(id|minion_id_caching)[\"']? *:"
    for file in "$SALT_CONFIG_DIR/minion" "$SALT_CONFIG_DIR"/minion.d/*.conf; do
        if grep -EHs "$setting" "$file" >&2; then
            echo "Commenting that out, so that the minion stays $minion_id." >&2
            sed -E -i --follow-symlinks "s/$setting/# &/" "$file"
        fi
    done
    mkdir -p "${id_cache%/*}"
    echo "$minion_id" >"$id_cache"
    ask_salt
    [ "$salt_id" = "$minion_id" ] ||
        fail "Salt would name this minion $salt_id, not $minion_id. Take id and append_domain out of the image's Salt settings."
}

make_key() {
    (umask 077 && openssl genrsa -out "$private_key" 2048)
    openssl rsa -in "$private_key" -pubout -out "$public_key"
    fingerprint=$(grep -v -- ----- "$public_key" | sha256sum | cut -d ' ' -f 1)
}

# The kernel passes a line of priority 2 on to every console, and /dev/console may not be the serial one.
print_proof() {
    case $CONSOLE in
    */kmsg) start='<2>' ;;
    *) start='\n' ;;
    esac
    key="key $instance_id $(grep -v -- ----- "$public_key" | tr -d '\n')"
    proof="fingerprint $instance_id $fingerprint"
    # Twice, since a login prompt may stand before the first. With the whole key, no squatter can delay the minion.
    for line in "$key" "$key" "$proof" "$proof"; do
        printf '%bsaltgate-%s\n' "$start" "$line" >>"$CONSOLE" ||
            fail "Could not print the proof to $CONSOLE. Run this as root, or set CONSOLE to the serial port."
    done
}

tag_instance() {
    "$AWS_CLI" ec2 create-tags --region "$region" --resources "$instance_id" \
        --tags "Key=saltgate:fingerprint,Value=$fingerprint"
}

fetch_seed() {
    seed=$("$AWS_CLI" ssm get-parameter --region "$region" --name "$parameter" --with-decryption \
        --query Parameter.Value --output text) && [ "$seed" != pending ]
}

# The seed is flat JSON whose only escapes are line breaks, so the image needs no jq. printf is built into the
# shell, which keeps the key out of every process's arguments.
seed_field() {
    printf '%b' "$(printf '%s\n' "$seed" | sed -n "s/.*\"$1\": *\"\([^\"]*\)\".*/\1/p")"
}

read_seed() {
    parameter=${PRESEED_PATH%/}/$instance_id
    keep_trying fetch_seed "fetch a key from $parameter"
    minion_id=$(seed_field id)
    if [ -z "$minion_id" ] || [ -z "$(seed_field private_key)" ] || [ -z "$(seed_field public_key)" ]; then
        fail "$parameter does not hold an id and a key pair."
    fi
}

# The stack allows spaces inside a placeholder, as in {tag: Name}.
MINION_ID=$(printf '%s\n' "$MINION_ID" | sed 's/{ */{/g; s/{tag: */{tag:/g; s/ *}/}/g')

case $ADMISSION in
inventory) ;;
tag) need openssl && need "$AWS_CLI" ;;
console) need openssl ;;
preseed) need "$AWS_CLI" ;;
*) fail "ADMISSION must be console, tag, preseed or inventory, but is: $ADMISSION" ;;
esac
if is_host_name; then need openssl "MINION_ID=$MINION_ID" && need "$AWS_CLI" "MINION_ID=$MINION_ID"; fi

token=$(imds api/token --request PUT --header 'X-aws-ec2-metadata-token-ttl-seconds: 60')
instance_id=$(metadata instance-id)
printf '%s\n' "$instance_id" | grep -Eqx 'i-[0-9a-f]+' ||
    fail "Expected an instance id from $METADATA_URL, but got: $instance_id"
region=$(metadata placement/region)
[ "$ADMISSION" = preseed ] || fill_minion_id
[ -n "$SALT_PYTHON" ] || find_salt_python
ask_salt

"$SYSTEMCTL" stop salt-minion

# A key baked into the image would be shared by every instance launched from it.
# minion_master.pub stays: an image may carry it to pin the master.
[ ! -e "$private_key" ] ||
    echo "Discarding an earlier key. If salt-minion has run, the master may hold it: build the image with salt-minion disabled." >&2
rm -f "$private_key" "$public_key"
[ "$ADMISSION" != preseed ] || read_seed
cache_id
mkdir -p "$pki_dir" "$SALT_CONFIG_DIR/minion.d"

# The proof comes before the minion starts, so that saltgate never sees the key without it.
case $ADMISSION in
inventory) if is_host_name; then make_key; fi ;;
tag) make_key ;;
console)
    make_key
    print_proof
    ;;
preseed)
    (umask 077 && seed_field private_key >"$private_key")
    seed_field public_key >"$public_key"
    ;;
esac
if [ "$ADMISSION" = tag ] || is_host_name; then keep_trying tag_instance "tag $instance_id"; fi
# For a minion that does not run as root.
[ ! -e "$private_key" ] || chown --reference="$pki_dir" "$private_key" "$public_key"

cat >"$SALT_CONFIG_DIR/minion.d/saltgate.conf" <<CONFIG
master: $SALT_MASTER
id: '$minion_id'
# Without this, a minion that finds its id taken exits for good.
rejected_retry: True
# Ask again after 0.25 s instead of 10, and back off so that a held minion does not load the master.
acceptance_wait_time: 0.25
acceptance_wait_time_max: 8
CONFIG
# salt-formula empties minion.d but for names that start with _. Salt reads those early, so the copy alone would lose
# to a file of the image's, such as master.conf.
cp "$SALT_CONFIG_DIR/minion.d/saltgate.conf" "$SALT_CONFIG_DIR/minion.d/_saltgate.conf"

"$SYSTEMCTL" enable --now salt-minion
