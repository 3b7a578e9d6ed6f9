ARG PARENT=sweepstone-base
FROM ${PARENT}
COPY requirements* /opt/sweepstone/brian2/
ARG LOCK=requirements.lock
ARG SETTINGS
RUN python /opt/sweepstone/install.py --lock /opt/sweepstone/brian2/$LOCK --settings "$SETTINGS"
