# Booster's image. docs/containers.md says how to build and run it.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
# The names of extras in pyproject.toml, with commas between them.
ARG PLUGINS=opencl,openai,anthropic,ollama,grpc,safetensors,ui
# For `llamacpp` only. By default it would be tuned to the CPU that builds the image.
ARG CMAKE_ARGS=-DGGML_NATIVE=OFF
RUN case ",$PLUGINS," in *,llamacpp,*|*,all,*) compiler="build-essential cmake" ;; esac \
    && apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-venv $compiler
COPY . /src
# pip only warns of an extra that does not exist, and the image would lack that plugin.
RUN for name in $(echo "$PLUGINS" | tr , ' '); do \
        grep -q "^$name = \[\"booster-llm" /src/pyproject.toml \
        || { echo "PLUGINS: $name is not one of the plugins in pyproject.toml"; exit 1; }; \
    done
RUN python3 -m venv /opt/booster \
    && /opt/booster/bin/pip install --no-cache-dir "/src[$PLUGINS]"

FROM ${BASE}
# The home belongs to group 0, which is the group of a user id that the image does not know.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libgomp1 python3 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --gid 0 --home-dir /var/lib/booster --shell /usr/sbin/nologin booster \
    && install -d -o 10001 -g 0 -m 770 /var/lib/booster
COPY --from=build /opt/booster /opt/booster
COPY --from=build /src/deploy/healthcheck.py /opt/booster/healthcheck.py
# With BOOSTER_REQUIRE_KEY, a server that has no key refuses to listen beyond loopback.
ENV PATH=/opt/booster/bin:/usr/local/bin:/usr/bin:/bin \
    HOME=/var/lib/booster \
    BOOSTER_HOME=/var/lib/booster \
    BOOSTER_REQUIRE_KEY=1 \
    LANG=C.UTF-8
USER 10001:0
WORKDIR /var/lib/booster
VOLUME /var/lib/booster
EXPOSE 8080 50051
HEALTHCHECK --interval=10s --timeout=5s --start-period=30m --retries=3 \
    CMD ["python", "-I", "/opt/booster/healthcheck.py"]
# As process 1, Booster would ignore SIGTERM while it starts or pulls, and would reap no orphans.
ENTRYPOINT ["tini", "--", "booster"]
CMD ["serve", "--host", "0.0.0.0", "--log-format", "json"]
