FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY streams streams
RUN python -m venv /opt/flipstream \
    && /opt/flipstream/bin/pip install --no-cache-dir '.[mqtt]'

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --create-home flipstream \
    && install -d -o flipstream -g flipstream /data /var/cache/flipstream
COPY --from=build /opt/flipstream /opt/flipstream
COPY deploy/warm_cache.py /opt/flipstream/
ENV PATH=/opt/flipstream/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/flipstream \
    FLIPSTREAM_DATA=/data \
    FLIPSTREAM_HTTP=0.0.0.0:6066
USER 10001:10001
WORKDIR /data
RUN python /opt/flipstream/warm_cache.py
EXPOSE 6066
HEALTHCHECK --interval=10s --timeout=10s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:6066/readyz')"]
ENTRYPOINT ["flipstream"]
CMD ["run"]
