# Any base works that has Python 3.11 or later as python3, with its venv module.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS dependencies
WORKDIR /src
COPY requirements.txt ./
RUN python3 -m venv /opt/quotatree \
    && /opt/quotatree/bin/pip install --no-cache-dir --requirement requirements.txt

FROM dependencies AS build
COPY pyproject.toml README.md ./
COPY charts charts
COPY app app
# Bytecode is compiled here because a read-only root could not keep it. Python's own images ship
# the standard library without any, so that is compiled in the last stage.
RUN /opt/quotatree/bin/pip install --no-cache-dir --no-deps . \
    && /opt/quotatree/bin/pip uninstall --yes pip setuptools \
    && /opt/quotatree/bin/python -m compileall -q /opt/quotatree/lib

FROM ${BASE}
RUN python3 -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)"
COPY --from=build /opt/quotatree /opt/quotatree
# The TLS key passes through a temporary file. /dev/shm is in memory, and always writable.
ENV PATH="/opt/quotatree/bin:$PATH" TMPDIR=/dev/shm
USER 65532:65532
EXPOSE 10250 9090
# A container's first process loses a signal that it has no handler for. Blocked, one that comes while
# Python is starting is kept until there is a handler.
ENTRYPOINT ["env", "--block-signal=TERM", "quotatree"]
CMD ["serve"]
