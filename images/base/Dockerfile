# Python 3.13, a C++ compiler (for torch.compile and Brian2), uv, and an empty environment in /opt/env.
ARG PARENT=python:3.13-slim-trixie
FROM ${PARENT}
RUN command -v g++ || (apt-get update && apt-get install -y --no-install-recommends g++ make \
    && rm -rf /var/lib/apt/lists/*)
COPY install.py requirements.lock /opt/sweepstone/
ARG SETTINGS
RUN python3 -m venv /opt/uv \
    && /opt/uv/bin/python /opt/sweepstone/install.py --get-uv --lock /opt/sweepstone/requirements.lock --settings "$SETTINGS" \
    && python3 -m venv --without-pip /opt/env
ENV PATH=/opt/env/bin:$PATH UV_NO_CACHE=1
