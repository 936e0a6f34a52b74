#include "clfarm_private.h"

#include "wire.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

/* Only a `clfarm run` that was stopped or is stuck takes this long. */
static const struct timeval TIMEOUT = {.tv_sec = 30};

static bool connect_to(int to, const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) return false;
    strcpy(address.sun_path, path);
    setsockopt(to, SOL_SOCKET, SO_RCVTIMEO, &TIMEOUT, sizeof TIMEOUT);
    setsockopt(to, SOL_SOCKET, SO_SNDTIMEO, &TIMEOUT, sizeof TIMEOUT);
    while (connect(to, (struct sockaddr *)&address, sizeof address))
        if (errno != EINTR) return false;
    /* Once `clfarm run` has ended, anyone could listen at its address. */
    struct ucred peer;
    socklen_t size = sizeof peer;
    return !getsockopt(to, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == geteuid();
}

Channel channel_open(const char *kind) {
    const char *path = getenv(SOCKET_VARIABLE);
    Channel channel = {.socket = path ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1};
    if (channel.socket >= 0 && !connect_to(channel.socket, path)) channel_fail(&channel);
    add_text(&channel, PROTOCOL);
    add_text(&channel, kind);
    return channel;
}

void channel_fail(Channel *channel) {
    if (channel->socket >= 0) close(channel->socket);
    channel->socket = -1;
}

static void clear(Message *message) {
    for (size_t i = 0; i < message->count; i++) free(message->fields[i].data);
    free(message->fields);
    *message = (Message){0};
}

void channel_close(Channel *channel) {
    channel_fail(channel);
    clear(&channel->draft);
    clear(&channel->reply);
}

static Field *append(Message *message, size_t size) {
    Field *fields = realloc(message->fields, (message->count + 1) * sizeof *fields);
    if (!fields) return NULL;
    message->fields = fields;
    char *data = size < SIZE_MAX ? calloc(size + 1, 1) : NULL;
    if (!data) return NULL;
    fields[message->count] = (Field){data, size};
    return &fields[message->count++];
}

void clear_reply(Channel *channel) { clear(&channel->reply); }

bool add_to_reply(Channel *channel, const char *data, size_t size) {
    Field *field = append(&channel->reply, size);
    if (field && size) memcpy(field->data, data, size);
    return field;
}

Field *add_room(Channel *channel, size_t size) {
    Field *field = channel->socket < 0 ? NULL : append(&channel->draft, size);
    if (!field) channel_fail(channel);
    return field;
}

void add_text(Channel *channel, const char *text) {
    Field *field = add_room(channel, strlen(text));
    if (field) memcpy(field->data, text, field->size);
}

void add_number(Channel *channel, uint64_t number) {
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    add_text(channel, text);
}

static bool write_all(int to, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(to, (const char *)data + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) return false;
        if (sent > 0) done += (size_t)sent;
    }
    return true;
}

static bool read_all(int from, void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(from, (char *)data + done, size - done, 0);
        if (got == 0 || (got < 0 && errno != EINTR)) return false;
        if (got > 0) done += (size_t)got;
    }
    return true;
}

static bool write_message(int to, const Message *message) {
    uint64_t number = message->count;
    bool whole = write_all(to, &number, sizeof number);
    for (size_t i = 0; whole && i < message->count; i++) {
        const Field *field = &message->fields[i];
        number = field->size;
        whole = write_all(to, &number, sizeof number) && write_all(to, field->data, field->size);
    }
    return whole;
}

static bool read_message(int from, Message *message) {
    uint64_t count = 0, size;
    /* An empty message says that the reply is still to come. */
    while (!count)
        if (!read_all(from, &count, sizeof count)) return false;
    while (count--) {
        Field *field = read_all(from, &size, sizeof size) ? append(message, size) : NULL;
        if (!field || !read_all(from, field->data, field->size)) return false;
    }
    return true;
}

void ask(Channel *channel) {
    clear(&channel->reply);
    int to = channel->socket;
    if (to < 0 || !write_message(to, &channel->draft) || !read_message(to, &channel->reply)) {
        /* Half a binary must never reach a driver. */
        clear(&channel->reply);
        channel_fail(channel);
    }
    clear(&channel->draft);
}

bool replied(const Channel *channel, const char *word, size_t fields) {
    return channel->reply.count == 1 + fields && !strcmp(channel->reply.fields[0].data, word);
}

void say_passed(const char *what) {
    Channel channel = channel_open("pass");
    add_text(&channel, what);
    ask(&channel);
    channel_close(&channel);
}

void say_started(void) {
    Channel channel = channel_open("started");
    if (channel.socket >= 0) write_message(channel.socket, &channel.draft);
    channel_close(&channel);
}
