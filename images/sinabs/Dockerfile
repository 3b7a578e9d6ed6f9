ARG PARENT=sweepstone-torch
FROM ${PARENT}
COPY requirements* /opt/sweepstone/sinabs/
ARG LOCK=requirements.lock
ARG SETTINGS
RUN python /opt/sweepstone/install.py --lock /opt/sweepstone/sinabs/$LOCK --settings "$SETTINGS"
