# AWS's llama.cpp container plus our runtime. The context is the folder that holds our packages.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}

RUN python3 -c 'import sys; sys.version_info >= (3, 11) or sys.exit("the base image has Python %d.%d as python3; 3.11 or later is needed" % sys.version_info[:2])'

# A folder of our own leaves the base's packages as AWS shipped them.
COPY decision_runtime/requirements.txt /opt/decision/requirements.txt
# The secret names the user's package index, if there is one. No layer keeps it.
# The lock leaves out Hugging Face's downloader, which tokenizers asks for and we do not use.
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    python3 -m pip install --no-cache-dir --disable-pip-version-check \
    --require-hashes --no-deps --only-binary=:all: \
    --target /opt/decision/lib --requirement /opt/decision/requirements.txt

# A serverless container does not run as root.
COPY --chmod=755 decision_core /opt/decision/lib/decision_core
COPY --chmod=755 decision_runtime /opt/decision/lib/decision_runtime
ENV PYTHONPATH=/opt/decision/lib PYTHONUNBUFFERED=1

# An engine that rejects our flags fails here, and not after an instance has been started.
RUN python3 -m decision_runtime check

EXPOSE 8080
ENTRYPOINT ["python3", "-m", "decision_runtime"]
CMD ["serve"]
