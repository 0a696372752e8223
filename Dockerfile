# `decisions local --host` for your own server, on x86 or Arm. See docs/own-server.md.
# This is not the image that SageMaker runs, which the constructs build.
ARG BASE_IMAGE=docker.io/library/python:3.13-slim-trixie
# The same system with compilers. llama.cpp's kernels for Armv9 need its GCC 14.
ARG COMPILER_IMAGE=docker.io/library/python:3.13-trixie

FROM ${BASE_IMAGE} AS server
COPY requirements/container.txt /opt/decision/requirements.txt
# The secret is a pip.conf that names your package index, if you have one. No layer keeps it.
# The lock leaves out Hugging Face's downloader, which tokenizers asks for and we do not use.
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    python3 -m pip install --no-cache-dir --disable-pip-version-check \
    --require-hashes --no-deps --only-binary=:all: \
    --target /opt/decision/lib --requirement /opt/decision/requirements.txt

COPY --chmod=755 cli/ client/ core/ lab/ runtime/ /opt/decision/src/
RUN python3 -m compileall -q /opt/decision/src
# With a safe path, no file beside the model is imported as code.
ENV PYTHONPATH=/opt/decision/src:/opt/decision/lib PYTHONSAFEPATH=1 PYTHONUNBUFFERED=1
# A cross-encoder's folder is converted there, and the user has no home.
ENV DECISIONS_CACHE=/tmp/decisions

USER 65532:65532
WORKDIR /model
EXPOSE 8080
HEALTHCHECK --timeout=10s --start-period=5m \
    CMD ["python3", "-m", "decision_cli.serving.health_check", "8080"]
ENTRYPOINT ["python3", "-m", "decision_client", "local", "--host=0.0.0.0", "--model=model.gguf"]
CMD []

FROM ${COMPILER_IMAGE} AS compiler
COPY core/decision_core/provisioning/engine_recipe /opt/engine_recipe
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    python3 /opt/engine_recipe/compile.py /opt/engine \
    && cp "$(c++ -print-file-name=libgomp.so.1)" /opt/engine/

# `--build-context engine=FOLDER` takes a llama-server of your own instead, and compiles nothing.
FROM scratch AS engine
COPY --from=compiler /opt/engine /

# A language model needs this target.
FROM server AS with-engine
COPY --from=engine / /opt/llama.cpp/bin/
ENV PATH=/opt/llama.cpp/bin:${PATH} \
    LD_LIBRARY_PATH=/opt/llama.cpp/bin${LD_LIBRARY_PATH:+:}${LD_LIBRARY_PATH}
RUN python3 -m decision_runtime check

# The default target, for trained models and rankers.
FROM server
