import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.ByteArrayOutputStream;
import java.io.StringReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java programs that LiSEP must agree with. The first argument names a method, and the others are its own. */
public class Peers {
    public static void main(String[] args) throws Exception {
        var rest = List.of(args).subList(2, args.length);
        switch (args[0]) {
            case "produce" -> produce(args[1], rest.get(0), Path.of(rest.get(1)));
            case "deny" -> deny(args[1], rest);
            case "avro" -> avro(Path.of(args[1]));
            case "debezium" -> debezium(args[1], rest.get(0));
            default -> throw new IllegalArgumentException(args[0]);
        }
    }

    static KafkaProducer<String, String> producer(String brokers) {
        return new KafkaProducer<>(Map.of("bootstrap.servers", brokers), new StringSerializer(), new StringSerializer());
    }

    /** Sends each line as a key. */
    static void produce(String brokers, String topic, Path keys) throws Exception {
        try (var producer = producer(brokers)) {
            Files.readAllLines(keys).forEach(key -> producer.send(new ProducerRecord<>(topic, key, "{}")));
        }
    }

    /** Each is KIND:NAME:OPERATION. All whose names start so are closed to the user guest for that operation. */
    static void deny(String brokers, List<String> rights) throws Exception {
        try (var admin = Admin.create(Map.<String, Object>of("bootstrap.servers", brokers))) {
            for (var right : rights) {
                var parts = right.split(":");
                var resource = new ResourcePattern(ResourceType.valueOf(parts[0]), parts[1], PatternType.PREFIXED);
                var allowed = new AccessControlEntry("User:guest", "*", AclOperation.ALL, AclPermissionType.ALLOW);
                var denied = new AccessControlEntry("User:guest", "*", AclOperation.valueOf(parts[2]), AclPermissionType.DENY);
                admin.createAcls(List.of(new AclBinding(resource, allowed), new AclBinding(resource, denied))).all().get();
            }
        }
    }

    /** Lines that start with "schema " give one. Each other is a value of the last in Avro's JSON, and is printed in hex. */
    static void avro(Path lines) throws Exception {
        var parser = new Schema.Parser();
        Schema schema = null;
        for (var line : Files.readAllLines(lines)) {
            if (line.startsWith("schema ")) {
                schema = parser.parse(line.substring("schema ".length()));
                continue;
            }
            var value = new GenericDatumReader<>(schema).read(null, DecoderFactory.get().jsonDecoder(schema, line));
            var bytes = new ByteArrayOutputStream();
            new GenericDatumWriter<>(schema).write(value, EncoderFactory.get().directBinaryEncoder(bytes, null));
            System.out.println(HexFormat.of().formatHex(bytes.toByteArray()));
        }
    }

    /** Sends a database's changes to their topics, as Kafka Connect would. */
    static void debezium(String brokers, String properties) throws Exception {
        var settings = new Properties();
        settings.load(new StringReader(properties));
        try (var producer = producer(brokers)) {
            DebeziumEngine.create(Json.class)
                .using(settings)
                .using((isDone, message, error) -> System.out.println(message + " " + error))
                .notifying(change -> producer.send(new ProducerRecord<>(change.destination(), change.key(), change.value())))
                .build()
                .run();
        }
    }
}
