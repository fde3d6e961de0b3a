# From the repository's root: docker build -f docker/Dockerfile -t mailgw .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY profiles profiles
COPY src src
RUN python -m venv /opt/mailgw && /opt/mailgw/bin/pip install --no-cache-dir .

FROM python:3.13-slim
RUN useradd --uid 10001 --user-group --create-home mailgw \
    && install -d -o mailgw -g mailgw -m 0700 /data
COPY --from=build /opt/mailgw /opt/mailgw
ENV PATH=/opt/mailgw/bin:$PATH MAILGW_HOME=/data
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8765
# http.client, because urllib would go through a proxy that the environment names.
HEALTHCHECK --interval=30s --timeout=5s --start-period=15s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8765); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["mailgw"]
CMD ["serve", "--http", "--host", "0.0.0.0"]
