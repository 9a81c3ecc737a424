# As people write it for confluentinc/cp-kafka.
services:
  zookeeper:
    image: zookeeper:3.9
    volumes: [zookeeper-data:/data, zookeeper-log:/datalog]
  kafka:
    image: gregor
    depends_on: [zookeeper]
    ports: ["9092:9092"]
    environment:
      KAFKA_BROKER_ID: 1
      KAFKA_ZOOKEEPER_CONNECT: zookeeper:2181
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:29092,PLAINTEXT_HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_JMX_PORT: 9101
    volumes: [kafka-data:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, kafka-broker-api-versions, --bootstrap-server, "kafka:29092"]
      interval: 1s
      retries: 60
volumes: {zookeeper-data: , zookeeper-log: , kafka-data: }
