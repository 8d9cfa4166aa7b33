FROM python:3.13-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/cybernetics \
    && /opt/cybernetics/bin/pip install --no-cache-dir --constraint constraints.txt '.[bedrock,vertex]'

FROM python:3.13-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates curl git procps tini \
        build-essential nodejs npm \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home cybernetics \
    && install --directory --owner cybernetics --group cybernetics --mode 700 /data
COPY --from=build /opt/cybernetics /opt/cybernetics
# A link, not the PATH: an agent's `python` should not be the server's own environment.
RUN ln -s /opt/cybernetics/bin/cybernetics /usr/local/bin/cybernetics

USER 1000
ENV CYBERNETICS_HOME=/data PYTHONUNBUFFERED=1
VOLUME /data
EXPOSE 8000
# tini reaps what the agents' commands leave behind.
ENTRYPOINT ["tini", "--", "cybernetics"]
CMD ["serve", "--host", "0.0.0.0"]
