ARG PARENT=sweepstone-torch
FROM ${PARENT}
COPY requirements* /opt/sweepstone/norse/
ARG LOCK=requirements.lock
ARG SETTINGS
RUN python /opt/sweepstone/install.py --lock /opt/sweepstone/norse/$LOCK --settings "$SETTINGS"
