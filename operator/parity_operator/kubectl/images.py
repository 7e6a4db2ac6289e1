"""Puts the images of --image into a spec. One that no arm would run is refused, since its gate would pass untried."""

import re
from collections.abc import Sequence

from parity_operator.resources.kinds import Object
from parity_runner.base.errors import BadInput
from parity_runner.base.wording import listed


def with_images(spec: Object, choices: Sequence[str]) -> Object:
    names = [arm["name"] for arm in spec["arms"]]
    chosen: dict[str | None, str] = {}
    for choice in choices:
        name, equals, image = choice.rpartition("=")
        if not re.fullmatch(r"\w[\w.:/@\[\]+-]*(?<![:/@])", image):
            raise BadInput(f'--image "{choice}": names no image; write IMAGE or ARM=IMAGE, and check your variables')
        if equals and name not in names:
            raise BadInput(f'--image {choice}: no arm is named "{name}"; use {listed(names, last="or")}')
        if chosen.setdefault(name or None, image) != image:
            raise BadInput(f"--image {choice}: {name or 'server.image'} is given two images; keep one")
    arms = [arm | {"image": chosen[arm["name"]]} if arm["name"] in chosen else arm for arm in spec["arms"]]
    server = spec.get("server", {})
    if None in chosen:
        if all("image" in arm for arm in arms):
            raise BadInput(
                f"--image {chosen[None]}: no arm would run it, since each has its own image; "
                f"write ARM={chosen[None]} for {listed(names, last='or')}"
            )
        spec = spec | {"server": server | {"image": chosen[None]}}
    for arm in arms:
        is_changed = arm["name"] in chosen or (None in chosen and "image" not in arm)
        if is_changed and (_template_has_image(server) or _template_has_image(arm)):
            raise BadInput(f'--image: a podTemplate sets the image of arm "{arm["name"]}"; set it in `image` instead')
    return spec | {"arms": arms}


def _template_has_image(settings: Object) -> bool:
    match settings:
        case {"podTemplate": {"spec": {"containers": list(containers)}}}:
            return any(
                isinstance(each, dict) and each.get("name") == "server" and "image" in each for each in containers
            )
    return False
