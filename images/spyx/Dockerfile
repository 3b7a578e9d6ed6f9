ARG PARENT=sweepstone-jax
FROM ${PARENT}
COPY requirements* /opt/sweepstone/spyx/
ARG LOCK=requirements.lock
ARG SETTINGS
RUN python /opt/sweepstone/install.py --lock /opt/sweepstone/spyx/$LOCK --settings "$SETTINGS"
