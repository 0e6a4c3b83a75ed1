ARG BUILD_IMAGE=rust:1.95-trixie
ARG RUN_IMAGE=gcr.io/distroless/cc-debian13

FROM ${BUILD_IMAGE} AS build
WORKDIR /build
ENV CARGO_PROFILE_RELEASE_STRIP=true
# Dependencies get a layer of their own, which changes to the source do not disturb.
COPY Cargo.toml Cargo.lock ./
RUN mkdir src benches && echo 'fn main() {}' | tee src/main.rs > benches/pass.rs && cargo build --release --locked
COPY src src
RUN touch src/main.rs && cargo build --release --locked && mkdir /data

FROM ${RUN_IMAGE}
COPY --from=build /build/target/release/linclass /usr/local/bin/linclass
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
# On this address it refuses to start without LINCLASS_API_KEY or LINCLASS_ALLOW_ANONYMOUS.
ENV LINCLASS_LISTEN=0.0.0.0:8080 LINCLASS_DATA_DIR=/data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s CMD ["/usr/local/bin/linclass", "health"]
ENTRYPOINT ["/usr/local/bin/linclass"]
