# The CPU image. With --build-arg EXTRAS='[gpu,postgres]' it also contains CUDA and cuDNN, from their
# wheels; the driver comes from the host through the NVIDIA Container Toolkit.
FROM python:3.14-slim

ARG EXTRAS="[postgres]"
RUN --mount=type=bind,target=/source \
    python -m venv /opt/gemzsl && /opt/gemzsl/bin/pip install --no-cache-dir \
    --constraint /source/constraints.txt --build-constraint /source/constraints.txt "/source${EXTRAS}"
RUN useradd --uid 10001 --create-home gemzsl && install -d -o gemzsl -g gemzsl -m 700 /state /weights

# On a non-loopback host the server requires an API key, which `gemzsl key` prints.
ENV PATH=/opt/gemzsl/bin:$PATH \
    GEMZSL_HOST=0.0.0.0 \
    GEMZSL_PORT=8000 \
    GEMZSL_STATE=/state \
    HF_HOME=/weights

USER 10001
VOLUME ["/state", "/weights"]
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=5m \
    CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['GEMZSL_PORT']), timeout=4); c.request('GET', '/health/ready'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["gemzsl"]
CMD ["serve"]
