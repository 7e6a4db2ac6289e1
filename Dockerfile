# One image for the operator and the runner. The base needs python3 (3.11 or newer) with venv.
ARG BASE_IMAGE=python:3.12-slim

# The dependencies alone, so that other edits of pyproject.toml do not install them again.
FROM ${BASE_IMAGE} AS requirements
COPY pyproject.toml /
RUN python3 -c 'import tomllib; print(*tomllib.load(open("/pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
    > /requirements.txt

FROM ${BASE_IMAGE}
ENV PATH=/opt/parity/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY --from=requirements /requirements.txt /usr/src/
# kopf looks up the name of the user that it runs as, so the user needs an entry.
RUN echo 'parity:x:65532:65532::/nonexistent:/usr/sbin/nologin' >> /etc/passwd \
    && echo 'parity:x:65532:' >> /etc/group \
    && python3 -m venv /opt/parity \
    && pip install --no-cache-dir --requirement /usr/src/requirements.txt
COPY . /usr/src/fleet-parity
RUN pip install --no-cache-dir --no-deps /usr/src/fleet-parity
USER 65532:65532
ENTRYPOINT ["parity"]
