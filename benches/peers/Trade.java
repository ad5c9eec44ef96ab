import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;

/** A line of the file that `drive lisep write-trades` writes.  */
public class Trade {
    String account; double price; int kind, size;
    public String getAccount() { return account; }
    public double getPrice() { return price; }
    public int getKind() { return kind; }
    public int getSize() { return size; }

    /** Equal texts are one object, whose hash Java keeps. */
    static Trade[] read(String file, int count) throws IOException {
        var texts = new HashMap<String, String>();
        try (var lines = Files.lines(Path.of(file))) {
            return lines.limit(count).map(line -> line.split("\t")).map(fields -> {
                var trade = new Trade();
                trade.account = texts.computeIfAbsent(fields[0], same -> same);
                trade.price = Double.parseDouble(fields[1]);
                trade.kind = Integer.parseInt(fields[2]);
                trade.size = Integer.parseInt(fields[3]);
                return trade;
            }).toArray(Trade[]::new);
        }
    }
}
