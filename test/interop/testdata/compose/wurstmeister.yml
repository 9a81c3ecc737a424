# As people write it for wurstmeister/kafka.
services:
  zookeeper:
    image: zookeeper:3.9
    volumes: [zookeeper-data:/data, zookeeper-log:/datalog]
  kafka:
    image: gregor
    depends_on: [zookeeper]
    ports: ["9092:9092"]
    environment:
      KAFKA_ZOOKEEPER_CONNECT: zookeeper:2181
      KAFKA_ADVERTISED_HOST_NAME: 127.0.0.1
      KAFKA_CREATE_TOPICS: "orders:3:1"
    volumes: [kafka-data:/kafka]
volumes: {zookeeper-data: , zookeeper-log: , kafka-data: }
