ARG PARENT=sweepstone-base
FROM ${PARENT}
COPY requirements* /opt/sweepstone/python/
ARG LOCK=requirements.lock
ARG SETTINGS
RUN python /opt/sweepstone/install.py --lock /opt/sweepstone/python/$LOCK --settings "$SETTINGS"
