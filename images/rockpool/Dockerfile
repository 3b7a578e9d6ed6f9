ARG PARENT=sweepstone-torch
FROM ${PARENT}
COPY requirements* /opt/sweepstone/rockpool/
ARG LOCK=requirements.lock
ARG SETTINGS
RUN python /opt/sweepstone/install.py --lock /opt/sweepstone/rockpool/$LOCK --settings "$SETTINGS"
