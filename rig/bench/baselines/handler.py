"""Baseline (b): the least that a Python function must do to admit a key. It neither waits nor reads back."""

import http.client
import json
import os
import ssl
from typing import Any
from urllib.parse import urlsplit

import boto3

from rig.bench.baselines.check import is_young, shared_client


def handle(event: dict[str, Any]) -> dict[str, Any]:
    instance_id = event["detail"]["instance-id"]
    if not is_young(shared_client(), instance_id):
        return {"counts": {"accept": 0}}
    ssm = boto3.client("ssm")
    login, ca = (
        ssm.get_parameter(Name=name, WithDecryption=True)["Parameter"]["Value"]
        for name in ("/saltgate/credentials", "/saltgate/ca")
    )
    address = urlsplit(os.environ["SALTGATE_SALT_API_URLS"]).netloc
    master = http.client.HTTPSConnection(address, context=ssl.create_default_context(cadata=ca))

    def post(path: str, body: str, headers: dict[str, str]) -> Any:
        master.request("POST", path, body, {"Content-Type": "application/json", **headers})
        return json.load(master.getresponse())["return"][0]

    token = post("/login", login, {})["token"]
    call = {"client": "wheel", "fun": "key.accept", "match": [instance_id]}
    accepted = post("/", json.dumps([call]), {"X-Auth-Token": token})["data"]["return"]
    return {"counts": {"accept": len(accepted["minions"])}}


def serve() -> None:
    """Lambda's runtime loop, with less to load than AWS's own."""
    runtime = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
    while True:
        runtime.request("GET", "/2018-06-01/runtime/invocation/next")
        invocation = runtime.getresponse()
        request_id = invocation.headers["Lambda-Runtime-Aws-Request-Id"]
        reply = json.dumps(handle(json.load(invocation)))
        runtime.request("POST", f"/2018-06-01/runtime/invocation/{request_id}/response", reply)
        runtime.getresponse().read()


if __name__ == "__main__":
    serve()
