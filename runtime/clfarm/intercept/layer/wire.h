/* Conversations with `clfarm run`. ../hook/wire.py describes them.
 *
 * Nothing here reports an error: after any, replies are empty and the application goes its way. */
#ifndef CLFARM_WIRE_H
#define CLFARM_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PROTOCOL "clfarm run 4"

typedef struct {
    char *data; /* Has a NUL after its end. */
    size_t size;
} Field;

typedef struct {
    Field *fields;
    size_t count;
} Message;

typedef struct {
    int socket; /* Negative once the conversation has failed. */
    Message draft;
    Message reply;
} Channel;

/* Connect, and begin the opening message. */
Channel channel_open(const char *kind);
void channel_fail(Channel *channel);
void channel_close(Channel *channel);

/* Append a field and return it, for the caller to fill; NULL if the conversation has failed. */
Field *add_room(Channel *channel, size_t size);
void add_text(Channel *channel, const char *text);
void add_number(Channel *channel, uint64_t number);

/* Send the fields added so far, and wait for the reply. */
void ask(Channel *channel);
bool replied(const Channel *channel, const char *word, size_t fields);

/* For a reply that the layer makes itself. False if there is no memory. */
void clear_reply(Channel *channel);
bool add_to_reply(Channel *channel, const char *data, size_t size);

/* A whole conversation: the application is doing something that is never served. */
void say_passed(const char *what);
/* Another: this process has loaded OpenCL. It does not wait, as `clfarm run` may be starting. */
void say_started(void);

/* The answer to a query for text, without its terminator. */
#define ADD_INFO(channel, query, object, name)                                               \
    do {                                                                                     \
        size_t size = 0;                                                                     \
        Field *field = query(object, name, 0, NULL, &size) ? NULL : add_room(channel, size); \
        if (!field || query(object, name, size, field->data, NULL)) channel_fail(channel);   \
        else if (size && !field->data[size - 1]) field->size--;                              \
    } while (0)

#endif
