ARG PARENT=sweepstone-base
FROM ${PARENT}
COPY requirements* /opt/sweepstone/brian2cuda/
ARG LOCK=requirements.lock
ARG SETTINGS
RUN python /opt/sweepstone/install.py --lock /opt/sweepstone/brian2cuda/$LOCK --settings "$SETTINGS"
