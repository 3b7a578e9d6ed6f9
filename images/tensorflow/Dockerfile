ARG PARENT=sweepstone-base
FROM ${PARENT}
COPY requirements* /opt/sweepstone/tensorflow/
ARG LOCK=requirements.lock
ARG SETTINGS
RUN python /opt/sweepstone/install.py --lock /opt/sweepstone/tensorflow/$LOCK --settings "$SETTINGS"
