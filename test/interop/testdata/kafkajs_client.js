// KafkaJS in the matrix. clients_test.go gives the arguments.
const fs = require("node:fs");
const { CompressionTypes, Kafka, Partitioners, logLevel } = require("kafkajs");

/** @param {Kafka} kafka */
async function produce(kafka) {
  const records = fs.readFileSync(0, "utf8").trimEnd().split("\n").map((line) => line.split("\t"));
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  for (const [topic, compression] of Object.entries({ none: CompressionTypes.None, gzip: CompressionTypes.GZIP })) {
    const messages = records.filter(([codec]) => codec === topic).map(([, key, value]) => ({ key, value }));
    if (messages.length > 0) await producer.send({ topic, compression, messages });
  }
  await producer.disconnect();
}

/** @param {Kafka} kafka @param {string} groupId @param {number} count @param {string[]} topics */
async function consume(kafka, groupId, count, topics) {
  const consumer = kafka.consumer({ groupId });
  await consumer.connect();
  await consumer.subscribe({ topics });
  await new Promise((resolve, reject) => {
    consumer.on(consumer.events.CRASH, (event) => reject(event.payload.error));
    consumer.on(consumer.events.COMMIT_OFFSETS, () => count <= 0 && resolve(undefined));
    consumer
      .run({
        eachMessage: async ({ topic, partition, message }) => {
          console.log([topic, partition, message.offset, message.key, message.value].join("\t"));
          count--;
        },
      })
      .catch(reject);
  });
  await consumer.disconnect();
}

const [action, bootstrap, group, count, ...topics] = process.argv.slice(2);
// Its logger writes to standard output, among the records.
const logCreator = () => (/** @type {import("kafkajs").LogEntry} */ entry) => console.error(JSON.stringify(entry.log));
const kafka = new Kafka({ brokers: bootstrap.split(","), logLevel: logLevel.WARN, logCreator });
(action === "produce" ? produce(kafka) : consume(kafka, group, Number(count), topics)).catch((error) => {
  console.error(error);
  process.exit(1);
});
