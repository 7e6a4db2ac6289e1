# One image for the operator and the runner. The base needs apt, and python3 (3.11 or newer) with venv.
ARG BASE_IMAGE=python:3.12-slim

# The dependencies alone, so that other edits of pyproject.toml do not install them again.
FROM ${BASE_IMAGE} AS requirements
COPY pyproject.toml /
RUN python3 -c 'import tomllib; print(*tomllib.load(open("/pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
    > /requirements.txt

# A static shell for server pods, whose images may have none. The operator copies it into them.
FROM ${BASE_IMAGE} AS tools
RUN apt-get update && apt-get install --yes --no-install-recommends busybox-static \
    && mkdir /tools && cp /bin/busybox /tools/ \
    && for applet in $(/tools/busybox --list); do [ -e /tools/$applet ] || ln -s busybox /tools/$applet; done

FROM ${BASE_IMAGE}
ENV PATH=/opt/parity/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY --from=requirements /requirements.txt /usr/src/
# kopf looks up the name of the user that it runs as, so the user needs an entry.
RUN echo 'parity:x:65532:65532::/nonexistent:/usr/sbin/nologin' >> /etc/passwd \
    && echo 'parity:x:65532:' >> /etc/group \
    && python3 -m venv /opt/parity \
    && pip install --no-cache-dir --requirement /usr/src/requirements.txt
# Python's official images leave out the standard library's bytecode, and each Job would compile it anew.
RUN python3 -m compileall -q -x '/tests?/' "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=tools /tools /opt/parity/tools
COPY . /usr/src/fleet-parity
RUN pip install --no-cache-dir --no-deps /usr/src/fleet-parity \
    && install --mode=644 /usr/src/fleet-parity/runner/parity_runner/shell/*.sh /opt/parity/tools/
USER 65532:65532
ENTRYPOINT ["parity"]
