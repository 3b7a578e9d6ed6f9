ARG PARENT=sweepstone-torch
FROM ${PARENT}
COPY requirements* /opt/sweepstone/snntorch/
ARG LOCK=requirements.lock
ARG SETTINGS
RUN python /opt/sweepstone/install.py --lock /opt/sweepstone/snntorch/$LOCK --settings "$SETTINGS"
