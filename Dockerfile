FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && mkdir /data

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/respite /usr/local/bin/respite
COPY --from=build --chown=nonroot:nonroot /data /data
WORKDIR /data
VOLUME /data
ENV RESPITE_LISTEN=0.0.0.0:6380 RESPITE_ADMIN=0.0.0.0:9380
EXPOSE 6380 9380
HEALTHCHECK --interval=10s --timeout=6s CMD ["respite", "status", "--ready"]
ENTRYPOINT ["respite"]
