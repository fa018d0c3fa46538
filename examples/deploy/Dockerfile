# From the top of the checkout: docker build -f examples/deploy/Dockerfile -t paidonce .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY sql sql
COPY src src
RUN cargo build --release --locked --bin paidonce

FROM debian:bookworm-slim
COPY --from=build /source/target/release/paidonce /usr/local/bin/paidonce
RUN useradd --system --uid 10001 paidonce && install -d -o paidonce -m 700 /data
USER paidonce
WORKDIR /data
VOLUME /data
ENTRYPOINT ["paidonce"]
CMD ["serve"]
