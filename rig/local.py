"""`make local`: the demo again, with the built function under `sam local invoke`, and then a parameter changed."""

import sys
from contextlib import ExitStack

from rig import certs
from rig.aws import Aws
from rig.demo import life_of_an_instance
from rig.docker import AWS_IMAGE, Network, lambda_image
from rig.master import Master
from rig.minion import Minion
from rig.narration import confirm, expect, narrate, say
from rig.relay import relayed
from rig.saltgate import CA_PARAMETER, store_login
from rig.sam import SamLocal


def local(running: ExitStack) -> None:
    say(f"Looking for {AWS_IMAGE}")
    image = lambda_image()
    if image != AWS_IMAGE:
        say(f"  it cannot be pulled, so the function runs in {image}, made of this machine's glibc")
    network = running.enter_context(Network())
    say(f"Starting salt-master, salt-api and moto, which the Docker network {network.name} finds at {network.gateway}")
    master = running.enter_context(Master(identity=certs.server(certs.private_ca(), network.gateway)))
    aws = running.enter_context(Aws())
    store_login(aws, master)
    master_url = running.enter_context(relayed(master.url, network.gateway))
    aws_url = running.enter_context(relayed(aws.env["AWS_ENDPOINT_URL"], network.gateway))
    aws_env = {**aws.env, "AWS_ENDPOINT_URL": aws_url}
    function = running.enter_context(
        SamLocal(network, image, aws_env, SaltApiUrls=master_url, CaParameter=CA_PARAMETER, KeyWait="3m")
    )

    say("Each event below is a sample from events/, sent through `sam local invoke`")
    life_of_an_instance(running, aws, master, function)
    a_parameter_changes_the_outcome(running, aws, master, function)


def a_parameter_changes_the_outcome(running: ExitStack, aws: Aws, master: Master, function: SamLocal) -> None:
    instance = aws.launch()
    say(f"{instance.id} asks to join as web-{instance.id}, a name that the stack does not know")
    minion = running.enter_context(Minion(master, instance.id, aws=aws, settings={"MINION_ID": "web-{instance_id}"}))
    minion.wait_for_key("pending")
    event = aws.event(instance.id, "running")
    confirm("errorType" not in function.invoke(event, KeyWait="0s"), "the function has had its `running`")
    confirm(master.keys.states(minion.id) == {"pending"}, "its key is still pending")

    say("The same event, with --parameter-overrides MinionIdTemplates=web-{instance_id}")
    expect(function.invoke(event, MinionIdTemplates="web-{instance_id}"), minion.id, "accept", "console")
    confirm(master.keys.states(minion.id) == {"accepted"}, "its key is accepted")


if __name__ == "__main__":
    sys.exit(narrate("The replay", local))
