# apache/kafka runs with no settings too.
services:
  kafka:
    image: gregor
    ports: ["9092:9092"]
