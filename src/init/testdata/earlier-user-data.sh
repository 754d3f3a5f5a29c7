#!/bin/sh
# EC2 user data for a Linux image with salt-minion installed: names the minion after its instance, with a key
# of its own. Set SALT_MASTER, ADMISSION and MINION_ID below. It is meant for the first boot only, as it discards the
# minion's key. `tag` and `console` need openssl, and `tag` and `preseed` the AWS CLI.
# Build the image with salt-minion disabled, or it asks to join under its default id before this script runs.
# Do not add `set -x`: under `preseed` it would log the private key.
set -eu

# From saltgate init.
SALT_MASTER='10.0.1.5'
ADMISSION='inventory'
MINION_ID='{instance_id}'

: "${SALT_MASTER:=salt}"
# The Admission of the stack, or of the instance's group: inventory, tag, console or preseed.
: "${ADMISSION:=inventory}"
# One of the stack's MinionIdTemplates, or of the group's ids. {tag:Key} needs tags in the instance's metadata.
# Beside an instance id, write text in place of any *. With * and no instance id, as in build-*, the id is this
# machine's host name, which must have that shape, and the script does what `tag` does under any ADMISSION.
# Under preseed the id comes with the key, and this is not read.
[ -n "${MINION_ID-}" ] || MINION_ID='{instance_id}'
: "${PRESEED_PATH:=/saltgate/keys}"
# How often to try AWS, and the seconds between tries. This outlasts a lost event and the sweep that makes up for it.
: "${TRIES:=180}"
: "${PAUSE:=5}"

: "${SALT_CONFIG_DIR:=/etc/salt}"
: "${SALT_PKI_DIR:=$SALT_CONFIG_DIR/pki/minion}"
: "${HOST_NAME:=$(uname -n)}"
: "${METADATA_URL:=http://169.254.169.254}"
: "${CONSOLE:=/dev/console}"
: "${AWS_CLI:=aws}"
: "${SYSTEMCTL:=systemctl}"

private_key=$SALT_PKI_DIR/minion.pem
public_key=$SALT_PKI_DIR/minion.pub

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
        try=$((try + 1))
        sleep "$PAUSE"
    done
}

make_key() {
    (umask 077 && openssl genrsa -out "$private_key" 2048)
    openssl rsa -in "$private_key" -pubout -out "$public_key"
    fingerprint=$(grep -v -- ----- "$public_key" | sha256sum | cut -d ' ' -f 1)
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

install_seed() {
    minion_id=$(seed_field id)
    if [ -z "$minion_id" ] || [ -z "$(seed_field private_key)" ] || [ -z "$(seed_field public_key)" ]; then
        fail "$parameter does not hold an id and a key pair."
    fi
    (umask 077 && seed_field private_key >"$private_key")
    seed_field public_key >"$public_key"
}

case $ADMISSION in
inventory) ;;
tag) need openssl && need "$AWS_CLI" ;;
console) need openssl ;;
preseed) need "$AWS_CLI" ;;
*) fail "ADMISSION must be inventory, tag, console or preseed, but is: $ADMISSION" ;;
esac
if is_host_name; then need openssl "MINION_ID=$MINION_ID" && need "$AWS_CLI" "MINION_ID=$MINION_ID"; fi

token=$(imds api/token --request PUT --header 'X-aws-ec2-metadata-token-ttl-seconds: 60')
instance_id=$(metadata instance-id)
printf '%s\n' "$instance_id" | grep -Eqx 'i-[0-9a-f]+' ||
    fail "Expected an instance id from $METADATA_URL, but got: $instance_id"
region=$(metadata placement/region)
[ "$ADMISSION" = preseed ] || fill_minion_id

"$SYSTEMCTL" stop salt-minion

# A key or cached id baked into the image would be shared by every instance launched from it.
# minion_master.pub stays: an image may carry it to pin the master.
[ ! -e "$private_key" ] ||
    echo "Discarding an earlier key. If salt-minion has run, the master may hold it: build the image with salt-minion disabled." >&2
rm -f "$private_key" "$public_key" "$SALT_CONFIG_DIR/minion_id"
mkdir -p "$SALT_PKI_DIR" "$SALT_CONFIG_DIR/minion.d"

# The proof comes before the minion starts, so that saltgate never sees the key without it.
case $ADMISSION in
inventory) if is_host_name; then make_key; fi ;;
tag) make_key ;;
console)
    make_key
    # On a line of its own, whatever the console was in the middle of.
    printf '\nsaltgate-fingerprint %s %s\n' "$instance_id" "$fingerprint" >>"$CONSOLE"
    ;;
preseed)
    parameter=${PRESEED_PATH%/}/$instance_id
    keep_trying fetch_seed "fetch a key from $parameter"
    install_seed
    ;;
esac
if [ "$ADMISSION" = tag ] || is_host_name; then keep_trying tag_instance "tag $instance_id"; fi
# For a minion that does not run as root.
[ ! -e "$private_key" ] || chown --reference="$SALT_PKI_DIR" "$private_key" "$public_key"

cat >"$SALT_CONFIG_DIR/minion.d/saltgate.conf" <<CONFIG
master: $SALT_MASTER
id: '$minion_id'
# Without this, a minion that finds its id taken exits for good.
rejected_retry: True
# Ask again after 1 s instead of 10, and back off so that a held minion does not load the master.
acceptance_wait_time: 1
acceptance_wait_time_max: 8
CONFIG

"$SYSTEMCTL" enable --now salt-minion
