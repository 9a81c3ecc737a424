FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /image/gregor ./tools/gregor \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt

# Kafka's scripts are links to gregor, under the names and in the places that other images have them.
RUN mkdir -p /image/usr/bin /image/opt/kafka /image/opt/bitnami/kafka \
 && for link in /image/bin /image/opt/kafka/bin /image/opt/bitnami/kafka/bin; do ln -s /usr/bin $link; done \
 && for name in gregor zookeeper-shell zookeeper-shell.sh; do ln -s /gregor /image/usr/bin/$name; done \
 && for name in broker-api-versions configs console-consumer console-producer consumer-groups consumer-offset-checker \
      consumer-perf-test delete-records dump-log get-offsets leader-election log-dirs metadata-quorum preferred-replica-election \
      producer-perf-test reassign-partitions replica-verification run-class simple-consumer-shell topics; do \
      ln -s /gregor /image/usr/bin/kafka-$name && ln -s /gregor /image/usr/bin/kafka-$name.sh; \
    done

# A new volume takes its owner from the directory that it covers. These are where compose files mount one.
RUN mkdir /volumes && cd /volumes && install -d -m 1777 tmp \
 && mkdir -p data kafka bitnami/kafka/data var/lib/kafka/data tmp/kafka-logs tmp/kraft-combined-logs

FROM scratch
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /volumes/ /
ENV GREGOR_IMAGE=true
VOLUME ["/var/lib/kafka/data", "/tmp"]
USER 65532:65532
WORKDIR /data
ENTRYPOINT ["/gregor"]
CMD ["broker"]
