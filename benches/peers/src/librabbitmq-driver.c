// librabbitmq, with the flags and the output of the other drivers.
//
// It writes each frame with a system call of its own. --nagle turns TCP_NODELAY off, so that the
// kernel joins them into fewer segments.

#define _GNU_SOURCE
#include <amqp.h>
#include <amqp_tcp_socket.h>
#include <err.h>
#include <getopt.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHANNEL 1
#define USAGE                                                                                      \
    "usage: publish|latency|consume --url U --queue Q [--size N] [--count N] [--window N] [--nagle]"

struct job {
    const char *scenario;
    char *url;
    amqp_bytes_t queue;
    size_t size, count, window;
    bool nagle;
};

static void require(bool holds, const char *problem) {
    if (!holds) {
        errx(1, "%s", problem);
    }
}

static void require_ok(int status) {
    require(status == AMQP_STATUS_OK, amqp_error_string2(status));
}

static void require_normal(amqp_rpc_reply_t reply, const char *problem) {
    require(reply.reply_type == AMQP_RESPONSE_NORMAL, problem);
}

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static size_t peak_resident_bytes(void) {
    FILE *status = fopen("/proc/self/status", "r");
    require(status != NULL, "cannot read /proc/self/status");
    char line[256];
    size_t kibibytes = 0;
    while (kibibytes == 0 && fgets(line, sizeof line, status) != NULL) {
        sscanf(line, "VmHWM: %zu", &kibibytes);
    }
    fclose(status);
    return kibibytes << 10;
}

static struct job parse(int argc, char **argv) {
    static const struct option options[] = {
        {"url", required_argument, NULL, 'u'},    {"queue", required_argument, NULL, 'q'},
        {"size", required_argument, NULL, 's'},   {"count", required_argument, NULL, 'c'},
        {"window", required_argument, NULL, 'w'}, {"nagle", no_argument, NULL, 'n'},
        {NULL, 0, NULL, 0},
    };
    struct job job = {.size = 100, .count = 1000000, .window = 1000};
    for (int flag; (flag = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (flag) {
        case 'u': job.url = optarg; break;
        case 'q': job.queue = amqp_cstring_bytes(optarg); break;
        case 's': job.size = strtoul(optarg, NULL, 10); break;
        case 'c': job.count = strtoul(optarg, NULL, 10); break;
        case 'w': job.window = strtoul(optarg, NULL, 10); break;
        case 'n': job.nagle = true; break;
        default: errx(2, USAGE);
        }
    }
    if (optind != argc - 1 || job.url == NULL || job.queue.len == 0 || job.count == 0 ||
        job.window == 0 || job.window > UINT16_MAX) {
        errx(2, USAGE);
    }
    job.scenario = argv[optind];
    return job;
}

static amqp_connection_state_t open_channel(const struct job *job) {
    struct amqp_connection_info at;
    amqp_default_connection_info(&at);
    require_ok(amqp_parse_url(job->url, &at));
    amqp_connection_state_t connection = amqp_new_connection();
    require_ok(amqp_socket_open(amqp_tcp_socket_new(connection), at.host, at.port));
    require_normal(amqp_login(connection, at.vhost, 0, AMQP_DEFAULT_FRAME_SIZE, 0,
                              AMQP_SASL_METHOD_PLAIN, at.user, at.password),
                   "the login was refused");
    require(amqp_channel_open(connection, CHANNEL) != NULL, "cannot open a channel");
    int fd = amqp_get_sockfd(connection), no_delay = !job->nagle;
    require(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &no_delay, sizeof no_delay) == 0,
            "cannot set TCP_NODELAY");
    return connection;
}

// Half a window.
static size_t batch(const struct job *job) {
    return (job->window + 1) / 2;
}

static amqp_bytes_t make_body(const struct job *job) {
    amqp_bytes_t body = amqp_bytes_malloc(job->size + 1);
    require(body.bytes != NULL, "out of memory");
    body.len = job->size;
    memset(body.bytes, 'x', body.len);
    return body;
}

static void send_message(amqp_connection_state_t connection, amqp_bytes_t queue, amqp_bytes_t body) {
    static const amqp_basic_properties_t persistent = {
        ._flags = AMQP_BASIC_DELIVERY_MODE_FLAG,
        .delivery_mode = AMQP_DELIVERY_PERSISTENT,
    };
    require_ok(amqp_basic_publish(connection, CHANNEL, amqp_empty_bytes, queue, true, false,
                                  &persistent, body));
}

// Reads until `confirmed` has reached `number`. One queue confirms in order.
static void await_confirm(amqp_connection_state_t connection, size_t *confirmed, size_t number) {
    while (*confirmed < number) {
        amqp_frame_t frame;
        require_ok(amqp_simple_wait_frame(connection, &frame));
        require(frame.frame_type == AMQP_FRAME_METHOD &&
                    frame.payload.method.id == AMQP_BASIC_ACK_METHOD,
                "a message was refused");
        const amqp_basic_ack_t *ack = frame.payload.method.decoded;
        *confirmed = ack->delivery_tag > *confirmed ? ack->delivery_tag : *confirmed;
        amqp_maybe_release_buffers(connection);
    }
}

static void publish(amqp_connection_state_t connection, const struct job *job) {
    require(amqp_confirm_select(connection, CHANNEL) != NULL, "cannot turn confirms on");
    amqp_bytes_t body = make_body(job);
    size_t confirmed = 0;
    for (size_t sent = 1; sent <= job->count; sent++) {
        send_message(connection, job->queue, body);
        if (sent % batch(job) == 0) {
            await_confirm(connection, &confirmed, sent - batch(job));
        }
    }
    await_confirm(connection, &confirmed, job->count);
    amqp_bytes_free(body);
}

static int compare(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

// Returns the median wait for a confirm.
static double publish_one_at_a_time(amqp_connection_state_t connection, const struct job *job) {
    require(amqp_confirm_select(connection, CHANNEL) != NULL, "cannot turn confirms on");
    amqp_bytes_t body = make_body(job);
    double *waits = calloc(job->count, sizeof *waits);
    require(waits != NULL, "out of memory");
    size_t confirmed = 0;
    for (size_t index = 0; index < job->count; index++) {
        double start = seconds(CLOCK_MONOTONIC);
        send_message(connection, job->queue, body);
        await_confirm(connection, &confirmed, index + 1);
        waits[index] = seconds(CLOCK_MONOTONIC) - start;
    }
    qsort(waits, job->count, sizeof *waits, compare);
    double median = waits[job->count / 2];
    free(waits);
    amqp_bytes_free(body);
    return median;
}

static void consume(amqp_connection_state_t connection, const struct job *job) {
    require(amqp_basic_qos(connection, CHANNEL, 0, (uint16_t)job->window, false) != NULL,
            "cannot set the prefetch");
    require(amqp_basic_consume(connection, CHANNEL, job->queue, amqp_empty_bytes, false, false,
                               false, amqp_empty_table) != NULL,
            "cannot consume the queue");
    for (size_t received = 1; received <= job->count; received++) {
        amqp_envelope_t envelope;
        amqp_maybe_release_buffers(connection);
        require_normal(amqp_consume_message(connection, &envelope, NULL, 0),
                       "the consumer has ended early");
        require(envelope.message.body.len == job->size, "a body is not whole");
        if (received % batch(job) == 0 || received == job->count) {
            require_ok(amqp_basic_ack(connection, CHANNEL, envelope.delivery_tag, true));
        }
        amqp_destroy_envelope(&envelope);
    }
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        return puts(amqp_version()) < 0;
    }
    struct job job = parse(argc, argv);
    amqp_connection_state_t connection = open_channel(&job);
    char median[32] = "null";
    double clock = seconds(CLOCK_MONOTONIC), cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);
    if (strcmp(job.scenario, "publish") == 0) {
        publish(connection, &job);
    } else if (strcmp(job.scenario, "latency") == 0) {
        snprintf(median, sizeof median, "%g", publish_one_at_a_time(connection, &job));
    } else if (strcmp(job.scenario, "consume") == 0) {
        consume(connection, &job);
    } else {
        errx(2, USAGE);
    }
    require_normal(amqp_channel_close(connection, CHANNEL, AMQP_REPLY_SUCCESS), "the close failed");
    require_normal(amqp_connection_close(connection, AMQP_REPLY_SUCCESS), "the close failed");
    clock = seconds(CLOCK_MONOTONIC) - clock;
    cpu = seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
    printf("{\"seconds\":%g,\"cpu_seconds\":%g,\"median_seconds\":%s,\"peak_resident_bytes\":%zu}\n",
           clock, cpu, median, peak_resident_bytes());
    return amqp_destroy_connection(connection) != AMQP_STATUS_OK;
}
