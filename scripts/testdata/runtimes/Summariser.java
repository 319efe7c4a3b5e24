import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A JSON-lines summariser on the JDK alone, written to the Node example's charter. */
public class Summariser {
    static final String MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0";
    static final long SET_ASIDE = 9_000, MARGIN = 1_000, WINDOW = 60_000, UNITS = 60_000;
    static final int MAX_TOKENS = 1000, BURNDOWN = 5, MAX_ATTEMPTS = 3;

    static final HttpClient client = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    static final CountDownLatch stop = new CountDownLatch(1);
    static final List<Hold> holds = new ArrayList<>();

    static class Hold {
        final long at = now();
        volatile long units;
    }

    static class GaveUp extends Exception {
        GaveUp(String reason) {
            super(reason);
        }
    }

    static long now() {
        return System.nanoTime() / 1_000_000;
    }

    /** Gives a field as it is written, quotes and all. */
    static String field(String json, String name) {
        Matcher found = Pattern.compile("\"" + name + "\":(\"(?:[^\"\\\\]++|\\\\.)*+\"|\\d+)").matcher(json);
        return found.find() ? found.group(1) : "\"\"";
    }

    static long number(String json, String name) {
        return Long.parseLong(field(json, name));
    }

    static synchronized Hold reserve(long units, long cutoff) throws GaveUp {
        holds.removeIf(hold -> now() - hold.at >= WINDOW);
        if (stop.getCount() == 0) throw new GaveUp("stop");
        if (now() + SET_ASIDE >= cutoff) throw new GaveUp("time");
        if (holds.stream().mapToLong(hold -> hold.units).sum() + units > UNITS) throw new GaveUp("allocation");
        Hold hold = new Hold();
        hold.units = units;
        holds.add(hold);
        return hold;
    }

    static HttpRequest converse(String prompt) {
        String body = "{\"messages\":[{\"role\":\"user\",\"content\":[{\"text\":" + prompt + "}]}],"
            + "\"inferenceConfig\":{\"maxTokens\":" + MAX_TOKENS + "}}";
        URI uri = URI.create(System.getenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME") + "/model/" + MODEL + "/converse");
        return HttpRequest.newBuilder(uri)
            .header("Authorization", "AWS4-HMAC-SHA256 Credential=fake/20270101/us-east-1/bedrock/aws4_request,")
            .POST(HttpRequest.BodyPublishers.ofString(body))
            .build();
    }

    static String release(String reply) throws GaveUp {
        if (stop.getCount() == 0) throw new GaveUp("stop");
        if (!field(reply, "stopReason").matches("\"(end_turn|stop_sequence)\"")) throw new GaveUp("truncated");
        if (field(reply, "text").matches("\"\\s*\"")) throw new GaveUp("content");
        return field(reply, "text");
    }

    static String summarise(String task) throws GaveUp, InterruptedException {
        long cutoff = now() + number(task, "deadlineMs");
        for (int attempt = 1; ; attempt++) {
            Hold hold = reserve(number(task, "input") + MAX_TOKENS * BURNDOWN, cutoff);
            long wait = 250L * attempt;
            try {
                HttpResponse<String> reply = client
                    .sendAsync(converse(field(task, "prompt")), HttpResponse.BodyHandlers.ofString())
                    .get(cutoff - MARGIN - now(), TimeUnit.MILLISECONDS);
                int status = reply.statusCode();
                if (status == 200) {
                    hold.units = number(reply.body(), "inputTokens") + number(reply.body(), "outputTokens") * BURNDOWN;
                    return release(reply.body());
                }
                if (status == 429 || status == 400) hold.units = 0;
                if (status != 429 && status < 500) throw new GaveUp("error");
                wait = Math.max(wait, 1000 * reply.headers().firstValueAsLong("Retry-After").orElse(0));
            } catch (TimeoutException late) {
                throw new GaveUp("time");
            } catch (ExecutionException broken) {
                // The connection failed, which is worth a retry.
            }
            if (attempt == MAX_ATTEMPTS) throw new GaveUp("attempts");
            if (now() + wait + SET_ASIDE >= cutoff) throw new GaveUp("time");
            stop.await(wait, TimeUnit.MILLISECONDS);
        }
    }

    static void answer(String task) {
        String outcome;
        try {
            outcome = "\"ok\":true,\"text\":" + summarise(task);
        } catch (GaveUp | InterruptedException reason) {
            outcome = "\"ok\":false,\"reason\":\"" + reason.getMessage() + "\"";
        }
        System.out.println("{\"task\":" + field(task, "task") + "," + outcome + "}");
    }

    public static void main(String[] args) throws Exception {
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("{\"ready\":true,\"stop\":true}");
        for (String line = lines.readLine(); line != null; line = lines.readLine()) {
            String message = line;
            if (message.startsWith("{\"stop\"")) {
                stop.countDown();
                System.out.println("{\"stopped\":true}");
            } else {
                new Thread(() -> answer(message)).start();
            }
        }
    }
}
