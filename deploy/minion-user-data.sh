#!/bin/sh
# EC2 user data for a Linux image with salt-minion installed: names the minion after its instance, with a key
# of its own. Set SALT_MASTER below. It is meant for the first boot only, as it discards the minion's key.
set -eu

: "${SALT_MASTER:=salt}"
: "${SALT_CONFIG_DIR:=/etc/salt}"
: "${SALT_PKI_DIR:=$SALT_CONFIG_DIR/pki/minion}"
: "${METADATA_URL:=http://169.254.169.254}"
: "${SYSTEMCTL:=systemctl}"

metadata() {
    path=$1
    shift
    curl --fail --silent --show-error --noproxy '*' --max-time 5 --retry 5 "$@" "$METADATA_URL/latest/$path"
}

token=$(metadata api/token --request PUT --header 'X-aws-ec2-metadata-token-ttl-seconds: 60')
instance_id=$(metadata meta-data/instance-id --header "X-aws-ec2-metadata-token: $token")
if ! printf '%s\n' "$instance_id" | grep -Eqx 'i-[0-9a-f]+'; then
    echo "Expected an instance id from $METADATA_URL, but got: $instance_id" >&2
    exit 1
fi

"$SYSTEMCTL" stop salt-minion

# A key or cached id baked into the image would be shared by every instance launched from it.
# minion_master.pub stays: an image may carry it to pin the master.
rm -f "$SALT_PKI_DIR/minion.pem" "$SALT_PKI_DIR/minion.pub" "$SALT_CONFIG_DIR/minion_id"

mkdir -p "$SALT_CONFIG_DIR/minion.d"
cat >"$SALT_CONFIG_DIR/minion.d/saltgate.conf" <<CONFIG
master: $SALT_MASTER
id: $instance_id
# Without this, a minion that finds its id taken exits for good.
rejected_retry: True
# Ask again after 1 s instead of 10, and back off so that a held minion does not load the master.
acceptance_wait_time: 1
acceptance_wait_time_max: 8
CONFIG

"$SYSTEMCTL" enable --now salt-minion
