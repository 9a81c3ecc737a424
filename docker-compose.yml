# Three Gregor brokers on Apache ZooKeeper. See docs/docker.md.
#
#   docker compose up -d --build               the cluster, and its console on http://localhost:9000
#   GREGOR_ERA=0.8 docker compose up -d        the same, behaving as Kafka 0.8 did
#   docker compose --profile traffic up -d     add a producer and a pre-0.9 consumer
#   docker compose run --rm tools topics --zookeeper zookeeper:2181 --describe

x-gregor: &gregor
  image: gregor # broker1 builds it.
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  tmpfs: [/tmp, /var/lib/kafka/data] # Or else each container gets two volumes that it does not need.

x-broker: &broker
  <<: *gregor
  command: [broker]
  restart: unless-stopped
  stop_grace_period: 1m
  depends_on: [zookeeper]
  healthcheck:
    test: [CMD, /gregor, topics, --list, --bootstrap-server, "127.0.0.1:19092"]
    interval: 2s
    timeout: 10s
    retries: 60

# Each broker has two listeners: PLAINTEXT for the host, INTERNAL for containers.
x-broker-settings: &broker-settings
  KAFKA_ZOOKEEPER_CONNECT: zookeeper:2181
  KAFKA_ZOOKEEPER_SESSION_TIMEOUT_MS: "6000"
  KAFKA_LOG_DIRS: /data/logs
  KAFKA_LISTENERS: PLAINTEXT://0.0.0.0:9092,INTERNAL://0.0.0.0:19092
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,INTERNAL:PLAINTEXT
  KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
  KAFKA_NUM_PARTITIONS: "3"
  KAFKA_GREGOR_ERA: ${GREGOR_ERA:-current}

x-client: &client
  <<: *gregor
  environment:
    GREGOR_LISTENER_NAME: INTERNAL
  depends_on:
    broker1: {condition: service_healthy}
    broker2: {condition: service_healthy}
    broker3: {condition: service_healthy}

services:
  zookeeper:
    image: zookeeper:3.9
    restart: unless-stopped
    environment:
      ZOO_ADMINSERVER_ENABLED: "false"
      ZOO_AUTOPURGE_PURGEINTERVAL: "1"
    ports: ["127.0.0.1:2181:2181"]
    volumes: [zookeeper-data:/data, zookeeper-log:/datalog]
    healthcheck:
      test: [CMD, zkServer.sh, status]
      interval: 5s
      timeout: 10s
      retries: 12

  broker1:
    <<: *broker
    build: .
    environment:
      <<: *broker-settings
      KAFKA_BROKER_ID: "1"
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://127.0.0.1:9092,INTERNAL://broker1:19092
    ports: ["127.0.0.1:9092:9092"]
    volumes: [broker1:/data]

  broker2:
    <<: *broker
    environment:
      <<: *broker-settings
      KAFKA_BROKER_ID: "2"
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://127.0.0.1:9093,INTERNAL://broker2:19092
    ports: ["127.0.0.1:9093:9092"]
    volumes: [broker2:/data]

  broker3:
    <<: *broker
    environment:
      <<: *broker-settings
      KAFKA_BROKER_ID: "3"
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://127.0.0.1:9094,INTERNAL://broker3:19092
    ports: ["127.0.0.1:9094:9092"]
    volumes: [broker3:/data]

  console:
    <<: *client
    command: [console, --zookeeper, "zookeeper:2181", --http, "0.0.0.0:9000", --no-password]
    restart: unless-stopped
    ports: ["127.0.0.1:9000:9000"]

  # A container with `network_mode: service:loopback` finds the brokers at the host's addresses,
  # which are the only ones that a pre-0.9 client reads from their znodes.
  loopback:
    <<: *client
    command: [forward, "9092=broker1:9092", "9093=broker2:9092", "9094=broker3:9092"]
    restart: unless-stopped

  tools:
    <<: *client
    profiles: [tools]
    command: [help]
    volumes: [tools:/data] # Migration journals outlive the container.

  producer:
    <<: *client
    profiles: [traffic]
    command: [producer-perf-test, --zookeeper, "zookeeper:2181", --topic, haha, --throughput, "5", --num-records, "100000000", --record-size, "40"]

  consumer:
    <<: *gregor
    profiles: [traffic]
    network_mode: service:loopback
    command: [console-consumer, --zookeeper, "zookeeper:2181", --topic, haha, --group, jd-group, --from-beginning]

volumes:
  zookeeper-data:
  zookeeper-log:
  broker1:
  broker2:
  broker3:
  tools:
