FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
ARG EXTRAS=anthropic,mcp,oidc,openai
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir -c constraints.txt ".[${EXTRAS}]"

FROM python:3.13-slim
COPY --from=build /opt/venv /opt/venv
RUN useradd --uid 10001 --create-home nace && install -d -o nace -m 700 /data /data-agents
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1 NACE_REVIEW_DATA_DIR=/data
USER 10001
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["nace-review"]
CMD ["serve", "--host", "0.0.0.0"]
