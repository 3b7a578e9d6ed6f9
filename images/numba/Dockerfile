ARG PARENT=sweepstone-base
FROM ${PARENT}
COPY requirements* /opt/sweepstone/numba/
ARG LOCK=requirements.lock
ARG SETTINGS
RUN python /opt/sweepstone/install.py --lock /opt/sweepstone/numba/$LOCK --settings "$SETTINGS"
