# Dask needs the same minor version of Python on the client and on the cluster.
ARG PYTHON=3.13
FROM python:${PYTHON}-slim

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[s3]"

# A container uses one key for all roles, because a worker that drives a submitted study is also a client.
ENV DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True \
    DASK_DISTRIBUTED__COMM__TLS__CA_FILE=/run/tls/ca.pem \
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT=/run/tls/own.pem \
    DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT=/run/tls/own.pem \
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT=/run/tls/own.pem

# Only /tmp is written, so the container can run as any user, with a read-only root file system.
ENV HOME=/tmp MPLCONFIGDIR=/tmp/matplotlib NUMBA_CACHE_DIR=/tmp/numba
WORKDIR /tmp
USER 10001:10001
CMD ["sweeps", "--help"]
