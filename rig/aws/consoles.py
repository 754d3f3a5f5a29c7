"""Serial consoles. moto gives one fixed text for every instance."""

import base64
from typing import Any

from moto.ec2.exceptions import EC2ClientError

KEPT_BYTES = 64 * 1024


class Consoles:
    def __init__(self) -> None:
        self.without_latest: set[str] = set()
        self._output: dict[str, bytes] = {}

    def clear(self) -> None:
        self.without_latest.clear()
        self._output.clear()

    def append(self, instance_id: str, text: str) -> None:
        self._output[instance_id] = (self._output.get(instance_id, b"") + text.encode())[-KEPT_BYTES:]

    def answer(self, call: Any) -> str:
        """Stands in for moto's GetConsoleOutput."""
        call.error_on_dryrun()
        instance_id = call.ec2_backend.get_instance(call._get_param("InstanceId")).id
        if call.querystring.get("Latest") == ["true"] and instance_id in self.without_latest:
            raise EC2ClientError("UnsupportedOperation", "This instance type does not support the latest output")
        encoded = base64.b64encode(self._output.get(instance_id, b"")).decode()
        output = f"<output>{encoded}</output>" if encoded else ""
        return (
            '<GetConsoleOutputResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">'
            f"<instanceId>{instance_id}</instanceId>{output}</GetConsoleOutputResponse>"
        )
