ARG PARENT=sweepstone-torch
FROM ${PARENT}
COPY requirements* /opt/sweepstone/spikingjelly/
ARG LOCK=requirements.lock
ARG SETTINGS
RUN python /opt/sweepstone/install.py --lock /opt/sweepstone/spikingjelly/$LOCK --settings "$SETTINGS"
