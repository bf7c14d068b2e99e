// Streams an answer from Booster: node chat.mjs [ADDRESS] [QUESTION]
// It reads the schema from inference.proto, which `booster grpc proto` prints.

import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const [address = "127.0.0.1:50051", question = "What is the capital of France?"] =
  process.argv.slice(2);

const schema = loader.loadSync("inference.proto", { enums: String, oneofs: true });
const { InferenceService } = grpc.loadPackageDefinition(schema).booster.v1;
const client = new InferenceService(address, grpc.credentials.createInsecure());

const request = {
  messages: [{ role: "ROLE_USER", content: question }],
  sampling: { temperature: 0 },
  maxTokens: 32,
};
try {
  for await (const event of client.streamChat(request, { deadline: Date.now() + 120_000 })) {
    if (event.kind === "text") process.stdout.write(event.text.text ?? "");
    if (event.kind === "finished") console.log(`\n(${event.finished.usage.outputTokens} tokens)`);
  }
} catch (error) {
  console.error(`${grpc.status[error.code]}: ${error.details}`);
  process.exitCode = 1;
} finally {
  client.close();
}
